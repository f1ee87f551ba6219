// Estimates from quantized rows, after RaBitQ (Jianyang Gao and Cheng Long, 2024).
//
// index/rotate.wgsl splits a row into its length along the index's axis and a rest r, which has the codes c.
// The row's trailer is four floats:
//   x  r.c / c.c, the step that brings c nearest to r. Its low bits are the row's flags.
//   y  r.r / r.c, the step that makes a product with c an unbiased estimate of one with r, and exact for r itself
//   z  the length along the axis
//   w  r.r; under cosine, the norm that the row had before it was scaled to 1
// With x on the left and y on the right, two equal quantized rows are at distance 0 too.

fn rest_product(sum: f32, left: vec4u, right: vec4u) -> f32 {
    return sum * from_bits(right.y) * from_bits(left.x & ~FLAGS);
}

fn estimated_product(sum: f32, left: vec4u, right: vec4u) -> f32 {
    return fma(from_bits(left.z), from_bits(right.z), rest_product(sum, left, right));
}

// An estimate of a small square can be negative, and says by how much it is off.
fn signed_root(square: f32) -> f32 {
    return from_bits(bitcast<u32>(root(abs(square))) | (bitcast<u32>(square) & SIGN_BIT));
}

fn estimated_square(sum: f32, left: vec4u, right: vec4u) -> f32 {
    let along = from_bits(left.z) - from_bits(right.z);
    return fma(along, along, fma(-2.0, rest_product(sum, left, right), from_bits(left.w) + from_bits(right.w)));
}
