// One term of the Kullback-Leibler divergence, v log(v / w) - v + w, as scaled by the kernel's `shrunk`.
// It is NaN for a value that is negative or not finite. `gap` is v - w, from before any rounding.
fn divergence(bare_v: f32, bare_w: f32, gap: f32, epsilon: f32) -> f32 {
    let v = bare_v + epsilon;
    let w = bare_w + epsilon;

    // With u = (v - w) / (v + w), the term is (v + w) ((1 + u) atanh(u) - u), whose series does not cancel.
    // Both sides of `share` are brought near 2, since division by a huge number gives zero.
    let to_two = bitcast<f32>(u32(128 - exponent(v)) << 23u);
    let share = gap * to_two / bitcast<f32>((bitcast<u32>(v) & MANTISSA_MASK) | (128u << 23u));
    let u = share / (2.0 - share);
    let square = u * u;
    let series = fma(fma(fma(square, 1.0 / 9.0, 1.0 / 7.0), square, 1.0 / 5.0), square, 1.0 / 3.0);
    let close = shrunk(gap) * u * fma(u + square, series, 1.0);

    // Exponents and mantissas go apart, because the ratio may not fit float32.
    let octaves = f32(exponent(v) - exponent(w)) + log2(mantissa(v) / mantissa(w));
    let apart = fma(shrunk(v), fma(octaves, 0.69314718, -1.0), shrunk(w));

    var term = select(apart, close, (share > -0.66) & (share < 0.4));
    term = inf_if(magnitude(w) < SMALLEST_NORMAL_BITS, term);
    term = select(term, shrunk(w), magnitude(v) < SMALLEST_NORMAL_BITS);
    return nan_if(!(in_domain(bare_v) & in_domain(bare_w)), term);
}

fn in_domain(x: f32) -> bool {
    let bits = hidden(bitcast<u32>(x));
    return (bits < INF_BITS) | (bits == SIGN_BIT);
}

