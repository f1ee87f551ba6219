{# Estimates from quantized rows, after RaBitQ (Jianyang Gao and Cheng Long, 2024).

   index/rotate.wgsl splits a row into its length along an axis a, and a rest r, which has the codes c.
   The row's trailer is four floats:
     x  r.c / c.c, the step that brings c nearest to r. Its low bits are the row's flags.
     y  r.r / r.c, the step that makes a product with c an unbiased estimate of one with r, and exact for r itself
     z  the length along the axis
     w  r.r; under cosine, the norm that the row had before it was scaled to 1
   With x on the left and y on the right, two equal quantized rows are at distance 0 too.

   An index with several axes has a LongTrailer. The low bits of y then say which axis is the row's own, and each
   axis b has a cross term in bfloat16: g(b) = b.r - z |b - a|^2 / 4, which is 0 for a. The product of two rows is
     z1 z2 + r1.r2 + z1 g2(a1) + z2 g1(a2). #}
{% macro declare(form) %}
{% set Trailer = form.stats_type %}
{% if Trailer == "LongTrailer" %}
fn cross_term(row: LongTrailer, other: LongTrailer) -> f32 {
    let half = select(row.cross_terms.xy, row.cross_terms.zw, (other.y & 4u) != 0u);
    let pair = select(half.x, half.y, (other.y & 2u) != 0u);
    return from_bits(other.z) * from_bits((pair >> (16u * (other.y & 1u))) << 16u);
}

{% endif %}
// The product of two rows, less that of their lengths along the axes.
fn rest_product(sum: f32, left: {{ Trailer }}, right: {{ Trailer }}) -> f32 {
    return sum * from_bits(right.y) * from_bits(left.x & ~FLAGS){{ " + (cross_term(left, right) + cross_term(right, left))" if Trailer == "LongTrailer" }};
}

fn estimated_product(sum: f32, left: {{ Trailer }}, right: {{ Trailer }}) -> f32 {
    return fma(from_bits(left.z), from_bits(right.z), rest_product(sum, left, right));
}

// An estimate of a small square can be negative, and says by how much it is off.
fn signed_root(square: f32) -> f32 {
    return from_bits(bitcast<u32>(root(abs(square))) | (bitcast<u32>(square) & SIGN_BIT));
}

fn estimated_square(sum: f32, left: {{ Trailer }}, right: {{ Trailer }}) -> f32 {
    let along = from_bits(left.z) - from_bits(right.z);
    return fma(along, along, fma(-2.0, rest_product(sum, left, right), from_bits(left.w) + from_bits(right.w)));
}
{% endmacro %}
