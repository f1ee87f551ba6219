// Writes a row as three float16s a value, for matrix units that cannot multiply float32. `metrics/halves.py` says why
// their products add up to the rows' own, and bounds the error.
//
// The first two thirds of the row's words each hold one value's `plus` and `minus`. The rest hold the `high` parts in pairs.
{% include "tiles/lib/grid_steps.wgsl" %}

// Rounds to float16's 11 bits, since WGSL lets `pack2x16float` round either way.
fn to_half(x: vec4f) -> vec4f {
    return bitcast<vec4f>((bitcast<vec4u>(x) + vec4u(0x1000u)) & vec4u(~0x1fffu));
}

// The nearest whole numbers that float16 holds.
fn high_parts(values: vec4f) -> vec4f {
    return select(round(values), to_half(values), abs(values) > vec4f(1024.0));
}

// The weight that makes the small terms least for rows whose norm is half of MOST_STEPS.
fn best_weight() -> f32 {
    return sqrt(0.5 * MOST_STEPS / sqrt(f32(params.dim + 9u)));
}

// The weight that keeps sums of integers exact: the power of two nearest to `best_weight`. With it the small terms of
// whole values are exact, and so add up to exactly 0.
fn exact_weight() -> f32 {
    return from_bits(bitcast<u32>(best_weight() * sqrt(2.0)) & ~MANTISSA_MASK);
}

// `values` are in steps of the row's grid.
fn write_halves(first: u32, values: vec4f, weight: f32) {
    let high = high_parts(values);
    // The integer operation keeps a fast-math compiler from regrouping this difference.
    let low = bitcast<vec4f>(bitcast<vec4u>(values - high) ^ vec4u(params.zero));
    let middle = (values + high) * (0.25 / weight);
    let plus = to_half(middle + weight * low);
    let minus = to_half(middle - weight * low);
    let words = vec4u({% for i in "xyzw" %}pack2x16float(vec2f(plus.{{ i }}, minus.{{ i }})), {% endfor %});
    // The right operand negates `minus`.
    write_step(first, words ^ vec4u(params.side * SIGN_BIT));
    let place = feature_words() + (first - lane) / 2u + lane;
    write_word(place, pack2x16float(high.xy));
    write_word(place + LANES, pack2x16float(high.zw));
}
