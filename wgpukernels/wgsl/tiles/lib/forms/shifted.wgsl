// The values less the origin from tiles/sample_origin.wgsl. The stats are the squared norm alone, or UNSUITED
// with nothing written if too many sampled pairs cancelled.
{% include "tiles/lib/origin.wgsl" %}

fn pack_row() -> u32 {
    if sampled.cancelled > params.most_cancelled {
        return UNSUITED;
    }
    var squares = vec4f();
    for (var k = lane; writes_at(k); k += STRIDE) {
        let values = shifted(k);
        squares = fma(values, values, squares);
        write_step(k, bitcast<vec4u>(values));
    }
    return magnitude(row_sum(squares));
}
