// A sum as two floats, `high` and what rounding left out of it, so that its error does not grow with its terms.

struct TwoFloats {
    high: f32,
    low: f32,
}

// The same value, which a compiler cannot regroup with the arithmetic around it.
fn rounded(x: f32) -> f32 {
    return from_bits(hidden(bitcast<u32>(x)));
}

// This is Knuth's two-sum.
fn two_sum(a: TwoFloats, b: TwoFloats) -> TwoFloats {
    let high = rounded(a.high + b.high);
    let from_b = rounded(high - a.high);
    let lost = rounded(a.high - rounded(high - from_b)) + rounded(b.high - from_b);
    return TwoFloats(high, a.low + b.low + lost);
}

fn one_float(sum: TwoFloats) -> f32 {
    return select(sum.high, sum.high + sum.low, magnitude(sum.high) < INF_BITS);
}
