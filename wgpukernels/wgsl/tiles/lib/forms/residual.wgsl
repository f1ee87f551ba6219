// The row less an origin.
{% include "tiles/lib/residual.wgsl" %}

fn pack_row() -> Sizes {
    var squares = vec4f();
    for (var k = lane; writes_at(k); k += STRIDE) {
        let values = residual(k);
        squares = fma(values, values, squares);
        write_step(k, bitcast<vec4u>(values));
    }
    return sizes_of(1.0, sqrt(row_sum(squares)), 0.0);
}
