// Bits that the host has packed, as they are. The stats hold the count of set ones above the flags.

fn pack_row() -> u32 {
    var count = vec4u();
    for (var k = lane; writes_at(k); k += STRIDE) {
        let inside = 32u * features(k) < vec4u(row_length);
        let words = select(vec4u(), source_words(row_start + select(vec4u(), features(k), inside)), inside);
        count += countOneBits(words);
        write_step(k, words);
    }
    return u32(row_sum(vec4f(count))) << 8u;
}
