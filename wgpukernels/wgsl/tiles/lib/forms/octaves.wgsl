// Each value as its signed mantissa, exactly in three floats, and then its biased float64 exponent.
// So values far below float32's range keep their ratios. One past that range, or not finite, becomes NaN.

fn pack_row() -> u32 {
    var not_finite = vec4u();
    for (var k = lane; writes_at(VALUE_WORDS * k); k += STRIDE) {
        let values = source_doubles(row_start, select(vec4u(), features(k), in_row(k)));
        let low = select(vec4u(), values.low, in_row(k));
        let high = select(vec4u(), values.high, in_row(k));
        let biased = (high >> vec4u(20u)) & vec4u(2047u);
        let leading = (min(biased, vec4u(1u)) << vec4u(23u)) | ((high & vec4u(0xfffffu)) << vec4u(3u)) | (low >> vec4u(29u));
        let sign = high & vec4u(SIGN_BIT);
        let is_past = biased > vec4u(1023u + 127u);
        not_finite |= vec4u(is_past);
        write_part(k, 0u, select(sign | bitcast<vec4u>(vec4f(leading) * 0x1p-23f), vec4u(hidden(NAN_BITS)), is_past));
        write_part(k, 1u, sign | bitcast<vec4u>(vec4f((low >> vec4u(15u)) & vec4u(0x3fffu)) * 0x1p-37f));
        write_part(k, 2u, sign | bitcast<vec4u>(vec4f(low & vec4u(0x7fffu)) * 0x1p-52f));
        write_part(k, 3u, bitcast<vec4u>(vec4f(max(biased, vec4u(1u)))));
    }
    return row_max(not_finite) * NOT_FINITE;
}
