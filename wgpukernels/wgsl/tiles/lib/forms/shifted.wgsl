// The values less the origin from tiles/sample_origin.wgsl. The stats are the squared norm alone, or UNSUITED
// with nothing written if too many sampled pairs cancelled.

struct Sample {
    cancelled: u32,
    origin: array<f32>,
}

var<storage, read> sampled: Sample;

fn pack_row() -> u32 {
    if sampled.cancelled > params.most_cancelled {
        return UNSUITED;
    }
    var squares = vec4f();
    for (var k = lane; writes_at(k); k += STRIDE) {
        let at = select(vec4u(), features(k), in_row(k));
        let origin = vec4f(sampled.origin[at.x], sampled.origin[at.y], sampled.origin[at.z], sampled.origin[at.w]);
        let values = select(vec4f(), bitcast<vec4f>(load(k)) - origin, in_row(k));
        squares = fma(values, values, squares);
        write_step(k, bitcast<vec4u>(values));
    }
    return magnitude(row_sum(squares));
}

