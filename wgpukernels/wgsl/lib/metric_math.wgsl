// The arithmetic that rows of the metric table call on.

{% if metric.divides %}
{% include "lib/quotients.wgsl" %}
{% endif %}
{% if metric.weighted %}
// The weight of the feature in hand: the second of its two numbers in `columns`.
var<private> w: f32;

{% endif %}
fn cosine_distance(similarity: f32, notes: u32) -> f32 {
    return select(clamp(1.0 - similarity, 0.0, 2.0), from_bits(NAN_BITS), (notes & NO_DIRECTION) != 0u);
}

fn cosine_score(similarity: f32, notes: u32, invalid: f32) -> f32 {
    let score = select(clamp(similarity, -1.0, 1.0), invalid, (notes & NO_DIRECTION) != 0u);
    return select(score, from_bits(NAN_BITS), (notes & NOT_FINITE) != 0u);
}

fn overflowed(distance: f32, notes: u32) -> bool {
    return (magnitude(distance) >= INF_BITS) & ((notes & (HAS_HUGE | NOT_FINITE)) == HAS_HUGE);
}

fn may_have_underflowed(distance: f32, notes: u32) -> bool {
    return (magnitude(distance) < TINY_BITS) & ((notes & HAS_TINY) != 0u);
}

// a * b / 2^SHRINK, of which the longest row's sum cannot overflow. The last step also keeps the product
// from being fused with an addition, so that equal and opposite terms cancel exactly.
const SHRINK = 148;

fn shrunk_product(a: f32, b: f32) -> f32 {
    return times_pow2(times_pow2(a, -65) * times_pow2(b, -65), 130 - SHRINK);
}

{% if metric.scaled %}
// `peak` is a pair's largest |a - b|. When it is zero, infinite or NaN, it is also the distance.
fn unless_degenerate(peak: f32, distance: f32) -> f32 {
    return select(peak, distance, is_normal(peak));
}

// A weight can be negative or not finite, whatever the peak.
fn weighed(sum: f32, distance: f32) -> f32 {
{% if metric.weighted %}
    return select(distance, from_bits(min(bitcast<u32>(sum), NAN_BITS)), bitcast<u32>(sum) >= INF_BITS);
{% else %}
    return distance;
{% endif %}
}

{% if metric.whole_power %}
// Scaling by a power of two is exact, so sums of integers stay exact.
fn scale_exponent(peak: f32) -> i32 {
    return min(exponent(peak), 126);
}

fn scaled_power(difference: f32, peak: f32) -> f32 {
    let base = abs(difference) * bitcast<f32>(u32(127 - scale_exponent(peak)) << 23u);
    var power = base;
    {% for bit in "{:b}".format(metric.whole_power)[1:] %}
    power = power * power{{ " * base" if bit == "1" }};
    {% endfor %}
    return power;
}

// Splits the exponent by hand, so that the result depends on the unscaled sum alone.
fn scaled_root(sum: f32, peak: f32) -> f32 {
    const P = {{ metric.whole_power }}u;
    let power = u32(max(exponent(sum), 0));
    {% if metric.whole_power == 2 %}
    let leading = root(mantissa(sum) * f32(1u + power % P));
    {% else %}
    let leading = exp2((log2(mantissa(sum)) + f32(power % P)) / f32(P));
    {% endif %}
    return weighed(sum, unless_degenerate(peak, times_pow2(leading, scale_exponent(peak) + i32(power / P))));
}
{% else %}
// (|difference| / peak)^p by logarithms. Exponents and mantissas go apart, so that nothing overflows.
fn scaled_power(difference: f32, peak: f32) -> f32 {
    let octaves = f32(exponent(difference) - exponent(peak));
    let log_ratio = octaves + (log2(mantissa(difference)) - log2(mantissa(peak)));
    return select(0.0, exp2(clamp(params.p * log_ratio, -126.0, 0.0)), is_normal(difference));
}

fn scaled_root(sum: f32, peak: f32) -> f32 {
    let octaves = clamp(log2(max(sum, {{ "0x1p-126f" if metric.weighted else "1.0" }})) / params.p, -300.0, 300.0);
    let distance = times_pow2(mantissa(peak) * exp2(fract(octaves)), exponent(peak) + i32(floor(octaves)));
    return weighed(sum, unless_degenerate(peak, distance));
}
{% endif %}
{% endif %}

