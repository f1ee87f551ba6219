// 1 where a value is not zero, and 0 elsewhere.

fn pack_row() -> u32 {
    for (var k = lane; writes_at(k); k += STRIDE) {
        write_step(k, select(vec4u(), vec4u(ONE_BITS), are_true(k)));
    }
    return range_flags(row_peak(), 0u);
}

