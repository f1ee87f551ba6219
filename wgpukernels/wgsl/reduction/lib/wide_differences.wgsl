{# Reading wide values as (high word, low word), and subtracting them before anything is rounded to float32.
   `dtypes` has NumPy's code for each of the buffers `names`: all "i8", all "u8", or "f4" and "f8". #}
{% macro declare(names, dtypes) %}
{% include "lib/encodings/float64.wgsl" %}
{% include "reduction/lib/double_sum.wgsl" %}
{% for name in names %}
fn {{ name }}_value(place: u32) -> vec2u {
{% if dtypes[loop.index0] == "f4" %}
    let value = as_doubles(vec4u({{ name }}[params.{{ name }}_offset + place]));
    return vec2u(value.high.x, value.low.x);
{% else %}
    let at = params.{{ name }}_offset + 2u * place;
    return vec2u({{ name }}[at + 1u], {{ name }}[at]);
{% endif %}
}

{% endfor %}
// (a - b) * 2^power
fn scaled_difference(a: vec2u, b: vec2u, power: i32) -> f32 {
{% if dtypes[0] in ("i8", "u8") %}
    const BIAS = vec2u({{ "SIGN_BIT" if dtypes[0] == "i8" else "0u" }}, 0u);
    let is_negative = precedes(a ^ BIAS, b ^ BIAS);
    let size = vec2f(select(minus(a, b), minus(b, a), is_negative));
    return times_pow2(fma(size.x, 0x1p32f, size.y) * select(1.0, -1.0, is_negative), power);
{% else %}
    let exact = double_sum(a, b ^ vec2u(SIGN_BIT, 0u));
    // Scaling leaves inf and NaN alone, and values so small that no power brings them into float32's range.
    let scales = ((exact.x >> 20u) & 2047u) - 512u < 1024u;
    let high = exact.x + select(0u, bitcast<u32>(power) << 20u, scales);
    return from_bits(narrowed(Doubles(vec4u(exact.y), vec4u(high))).x);
{% endif %}
}
{% endmacro %}
