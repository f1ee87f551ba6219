// Words that are equal exactly where the values are.

fn pack_row() -> u32 {
    for (var k = lane; writes_at(k); k += STRIDE) {
        // Minus zero equals zero. NaN equals nothing, so each operand gets a NaN of its own.
        let size = magnitudes(load(k));
        let number = select(load(k), vec4u(), size == vec4u());
        write_step(k, select(number, vec4u(hidden(NAN_BITS) + params.side), size > vec4u(INF_BITS)));
    }
    return range_flags(row_peak(), 0u);
}

