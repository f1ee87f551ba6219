// The arithmetic of the metrics that divide.

// part / whole for 0 < part <= whole <= 2^25, correctly rounded so that equal ratios are bit-equal.
// GPU division is a few ulp off; the exact remainder, small enough to survive wrapping, says how many.
fn ratio(part: u32, whole: u32) -> f32 {
    let guess = f32(part) / f32(whole);
    let digits = (bitcast<u32>(guess) & MANTISSA_MASK) | SMALLEST_NORMAL_BITS;
    let shift = u32(23 - exponent(guess));
    let remainder = bitcast<i32>(((part << 16u) << ((shift - 16u) & 31u)) - digits * whole);
    let ulps = i32(round(f32(remainder) / f32(whole)));
    let rounded = bitcast<f32>(bitcast<i32>(guess) + ulps);
    return select(rounded, 0.0, part == 0u);
}

// x / y * 2^power, correctly rounded. Dividing the mantissas also works where 1 / y would be denormal.
fn scaled_quotient(x: f32, y: f32, power: i32) -> f32 {
    let digits = (bitcast<vec2u>(vec2f(x, y)) & vec2u(MANTISSA_MASK)) | vec2u(SMALLEST_NORMAL_BITS);
    let doubled = u32(digits.x > digits.y);
    let size = ratio(digits.x, digits.y << doubled);
    let sign = (bitcast<u32>(x) ^ bitcast<u32>(y)) & SIGN_BIT;
    let scaled = bitcast<u32>(times_pow2(size, exponent(x) - exponent(y) + i32(doubled) + power));
    let zero = vec2u(magnitude(x), magnitude(y)) < vec2u(SMALLEST_NORMAL_BITS);
    let infinite = vec2u(magnitude(x), magnitude(y)) == vec2u(INF_BITS);
    let undefined = all(zero) | all(infinite) | (max(magnitude(x), magnitude(y)) > INF_BITS);
    let bits = select(select(scaled, hidden(INF_BITS), zero.y | infinite.x) | sign, 0u, zero.x | infinite.y);
    return nan_if(undefined, from_bits(bits));
}

fn quotient(x: f32, y: f32) -> f32 {
    return scaled_quotient(x, y, 0);
}

fn quotient_or_zero(x: f32, y: f32) -> f32 {
    return select(quotient(x, y), 0.0, magnitude(x) == 0u);
}

fn nan_as_zero(x: f32) -> f32 {
    return select(x, 0.0, magnitude(x) > INF_BITS);
}

// The places where two rows are true and false: their number, or their weight.
struct Places {
    both: f32,
    left: f32,
    right: f32,
    neither: f32,
}

fn counted(both: f32, row_stats: u32, column_stats: u32, dim: u32) -> Places {
    let trues = vec2f(vec2u(true_count_of(row_stats), true_count_of(column_stats)));
    return Places(both, trues.x - both, trues.y - both, f32(dim) - trues.x - trues.y + both);
}

fn apart(places: Places) -> f32 {
    return places.left + places.right;
}

fn dice(places: Places) -> f32 {
    return quotient(apart(places), apart(places) + 2.0 * places.both);
}

fn jaccard(places: Places) -> f32 {
    return quotient_or_zero(apart(places), apart(places) + places.both);
}

fn rogerstanimoto(places: Places) -> f32 {
    return quotient(2.0 * apart(places), 2.0 * apart(places) + places.both + places.neither);
}

fn russellrao(places: Places) -> f32 {
    let not_both = apart(places) + places.neither;
    return quotient(not_both, not_both + places.both);
}

fn sokalsneath(places: Places) -> f32 {
    return quotient(2.0 * apart(places), 2.0 * apart(places) + places.both);
}

fn yule(places: Places) -> f32 {
    let discordant = places.left * places.right;
    return quotient_or_zero(2.0 * discordant, discordant + places.both * places.neither);
}

// Small enough that the longest row's sums cannot overflow.
fn shrunk_value(x: f32) -> f32 {
    return times_pow2(x, -20);
}

// a + b, shrunk likewise, from its `exact` value unless that has overflowed.
fn shrunk_sum(a: f32, b: f32, exact: f32) -> f32 {
    return select(shrunk_value(a) + shrunk_value(b), shrunk_value(exact), magnitude(exact) < INF_BITS);
}

fn canberra_term(a: f32, b: f32, difference: f32) -> f32 {
    let size = abs(a) + abs(b);
    return select(abs(difference) / size, 0.0, bitcast<u32>(size) < hidden(SMALLEST_NORMAL_BITS));
}

// Division by a number near float32's largest gives zero.
fn huge_canberra_term(a: f32, b: f32) -> f32 {
    let power = select(0, -8, max(exponent(a), exponent(b)) > 100);
    let scaled = vec2f(times_pow2(a, power), times_pow2(b, power));
    return canberra_term(scaled.x, scaled.y, scaled.x - scaled.y);
}

// a log(a / m) + b log(b / m) with m = (a + b) / 2, for probabilities. NaN beside zero or NaN adds nothing,
// as in SciPy.
fn jensen_shannon_term(a: f32, b: f32) -> f32 {
    let total = a + b;
    let inverse = 1.0 / total;
    // The logarithms cancel for a near b. With u = (a - b) / (a + b) the term is m sum(u^2k / (k (2k - 1))).
    let u = (a - b) * inverse;
    let square = u * u;
    var series = 0.0;
{% for k in range(9, 0, -1) %}
    series = (series + {{ 0.5 / (k * (2 * k - 1)) }}) * square;
{% endfor %}
    let shares = max(vec2f(a, b) * (2.0 * inverse), vec2f(0x1p-120f));
    let term = select(dot(vec2f(a, b), log2(shares)) * 0.69314718, total * series, square < 0.25);
    return select(0.0, term, is_normal(a) | is_normal(b));
}

fn jensen_shannon_distance(sum: f32, stats: u32) -> f32 {
    return inf_if((stats & NO_DIRECTION) != 0u, root(0.5 * sum));
}

