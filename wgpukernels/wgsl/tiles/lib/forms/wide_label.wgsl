// Both words of each 64-bit label, as they are. The host has made them equal exactly where the values are.

fn pack_row() -> u32 {
    for (var k = lane; writes_at(VALUE_WORDS * k); k += STRIDE) {
        let labels = source_doubles(row_start, select(vec4u(), features(k), in_row(k)));
        write_part(k, 0u, select(vec4u(), labels.low, in_row(k)));
        write_part(k, 1u, select(vec4u(), labels.high, in_row(k)));
    }
    return 0u;
}
