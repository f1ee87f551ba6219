// The values less the origin from tiles/sample_origin.wgsl. The stats are the squared norm alone, or UNSUITED
// with nothing written if too many sampled pairs cancelled.

struct Sample {
    cancelled: u32,
    origin: array<f32>,
}

var<storage, read> sampled: Sample;

fn shifted(first: u32) -> vec4f {
    let at = select(vec4u(), features(first), in_row(first));
    let origin = vec4f(sampled.origin[at.x], sampled.origin[at.y], sampled.origin[at.z], sampled.origin[at.w]);
    return select(vec4f(), bitcast<vec4f>(load(first)) - origin, in_row(first));
}

fn pack_row() -> u32 {
    if sampled.cancelled > params.most_cancelled {
        return UNSUITED;
    }
    var squares = vec4f();
    for (var k = lane; writes_at(k); k += STRIDE) {
        let values = shifted(k);
        squares = fma(values, values, squares);
{% if not form.in_halves %}
        write_step(k, bitcast<vec4u>(values));
{% endif %}
    }
    let squared_norm = magnitude(row_sum(squares));
{% if form.in_halves %}
    // Halves keep sums of integers exact only if the high parts are the whole values. Any other row of small integers
    // is given an infinite norm, so that all its pairs are redone.
    const OFF_THE_GRID = 1u;
    const FRACTION = 2u;
    let scale = times_pow2(1.0, -exponent(step_for(squared_norm)));
    var found = vec4u();
    for (var k = lane; writes_at(k); k += STRIDE) {
        let values = shifted(k);
        let steps = values * scale;
        write_halves(k, steps, exact_weight());
        found = max(found, max(vec4u(steps != high_parts(steps)) * OFF_THE_GRID, vec4u(values != round(values)) * FRACTION));
    }
    if row_max(found) == OFF_THE_GRID && squared_norm < magnitude(0x1p24f) {
        return INF_BITS;
    }
{% endif %}
    return squared_norm;
}
