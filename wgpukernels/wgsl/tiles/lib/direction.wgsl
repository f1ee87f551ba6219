// Scaling a row to norm 1. The form defines `unscaled(first)`, the values of one step.
// A zero row stays zero, and one that is not finite becomes NaN.

fn lane_squares() -> vec4f {
    var squares = vec4f();
    for (var k = lane; k < params.dim; k += STRIDE) {
        let values = unscaled(k);
        squares = fma(values, values, squares);
    }
    return squares;
}

// Gives the row's stats. `squares` is this lane's share of the squared norm.
fn write_direction(peak: u32, squares: vec4f) -> u32 {
    let squared_norm = row_sum(squares);
    // Weights that are all zero make the norm NaN.
    let directed = peak < INF_BITS && magnitude(squared_norm) - 1u < INF_BITS;
    let inverse_norm = select(0.0, inverseSqrt(squared_norm), directed);
    for (var k = lane; writes_at(k); k += STRIDE) {
        write_normalized(k, select(vec4u(hidden(NAN_BITS)), bitcast<vec4u>(unscaled(k) * inverse_norm), peak < INF_BITS));
    }
    return (range_flags(peak, 0u) & NOT_FINITE) | select(NO_DIRECTION, 0u, directed);
}

