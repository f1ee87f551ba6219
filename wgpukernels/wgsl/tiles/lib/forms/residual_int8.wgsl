// The row less an origin, as int8.
{% include "tiles/lib/residual.wgsl" %}
{% include "tiles/lib/quantize.wgsl" %}

fn unquantized(first: u32) -> vec4u {
    return bitcast<vec4u>(residual(first));
}

fn pack_row() -> Sizes {
    var largest = vec4u(TINY_BITS);
    for (var k = lane; k < params.dim; k += STRIDE) {
        largest = max(largest, magnitudes(unquantized(k)));
    }
    let peak = row_max(largest);
    let rounding = quantize(peak);
    let step = from_bits(peak) / 127.0;
    return sizes_of(step, rounding.norm * step, rounding.error * step);
}
