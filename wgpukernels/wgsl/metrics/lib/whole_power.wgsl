{# Minkowski's terms and root for a whole exponent `p`, relative to the pair's largest difference. #}
{% macro declare(p) %}
// Scaling by a power of two is exact, so sums of integers stay exact.
fn scale_exponent(peak: f32) -> i32 {
    return min(exponent(peak), 126);
}

fn scaled_power(difference: f32, peak: f32) -> f32 {
    let base = abs(difference) * bitcast<f32>(u32(127 - scale_exponent(peak)) << 23u);
    var power = base;
{% for bit in "{:b}".format(p)[1:] %}
    power = power * power{{ " * base" if bit == "1" }};
{% endfor %}
    return power;
}

// Splits the exponent by hand, so that the result depends on the unscaled sum alone.
fn scaled_root(sum: f32, peak: f32) -> f32 {
    const P = {{ p }}u;
    let power = u32(max(exponent(sum), 0));
{% if p == 2 %}
    let leading = root(mantissa(sum) * f32(1u + power % P));
{% else %}
    let leading = exp2((log2(mantissa(sum)) + f32(power % P)) / f32(P));
{% endif %}
    let distance = times_pow2(leading, scale_exponent(peak) + i32(power / P));
    return unless_bad_weights(sum, unless_degenerate(peak, distance));
}
{% endmacro %}
