// The row scaled to norm 1.
{% include "tiles/lib/direction.wgsl" %}

var<private> peak: u32;

fn unscaled(first: u32) -> vec4f {
    return rescale(load(first), peak);
}

fn pack_row() -> u32 {
    var largest = vec4u();
    var squares = vec4f();
    for (var k = lane; k < params.dim; k += 2u * STRIDE) {
        let first = magnitudes(load(k));
        let second = magnitudes(load(k + STRIDE));
        largest = max(largest, max(first, second));
        squares = fma(bitcast<vec4f>(first), bitcast<vec4f>(first), squares);
        squares = fma(bitcast<vec4f>(second), bitcast<vec4f>(second), squares);
    }
    peak = row_max(largest);

    // The squares of a row of ordinary size only need rescaling. Others may have left float32's range.
    let power = -2 * exponent(from_bits(peak));
    squares = vec4f(times_pow2(squares.x, power), times_pow2(squares.y, power), times_pow2(squares.z, power), times_pow2(squares.w, power));
    if abs(power) > 60 {
        squares = lane_squares();
    }
    return write_direction(peak, squares);
}

