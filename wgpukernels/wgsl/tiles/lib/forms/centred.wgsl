// The row less its mean, scaled to norm 1. With weights, which sum to 1, the mean and the norm are weighted.
{% include "tiles/lib/direction.wgsl" %}

var<private> peak: u32;
// Measuring from one of the row's values keeps a large offset out of the mean, and makes a constant row zero.
var<private> origin: f32;
var<private> mean: f32;

fn heaviest_feature() -> u32 {
    // A key is a weight's leading bits, above its feature's number.
    const FEATURE_BITS = 0x1ffffu;
    var keys = vec4u();
    for (var k = lane; k < params.dim; k += STRIDE) {
        let key = (bitcast<vec4u>(weighting_at(k, 1u)) & vec4u(~FEATURE_BITS)) | features(k);
        keys = max(keys, select(vec4u(), key, in_row(k)));
    }
    return row_max(keys) & FEATURE_BITS;
}

fn from_origin(first: u32) -> vec4f {
    return select(vec4f(), rescale(load(first), peak) - origin, in_row(first));
}

// The mask in `from_origin` keeps fast-math compilers from adding the origin and the mean first.
fn unscaled(first: u32) -> vec4f {
    let deviations = from_origin(first) - mean;
    return select(vec4f(), select(deviations, deviations * sqrt(weighting_at(first, 1u)), WEIGHTED), in_row(first));
}

fn pack_row() -> u32 {
    peak = row_peak();
    var feature = 0u;
    if WEIGHTED {
        feature = heaviest_feature();
    }
    origin = rescale(load(feature), peak).x;
    var total = vec4f();
    for (var k = lane; k < params.dim; k += STRIDE) {
        total += from_origin(k) * weighting_at(k, 1u);
    }
    mean = row_sum(total) / select(f32(max(params.dim, 1u)), 1.0, WEIGHTED);
    return write_direction(peak, lane_squares());
}

