// The values as they are. The stats hold the squared norm above the flags.

fn pack_row() -> u32 {
    var largest = vec4u();
    var squares = vec4f();
    for (var k = lane; writes_at(k); k += STRIDE) {
        let bits = load(k);
        largest = max(largest, magnitudes(bits));
        squares = fma(bitcast<vec4f>(bits), bitcast<vec4f>(bits), squares);
        write_step(k, bits);
    }
    return range_flags(row_max(largest), 0u) | (bitcast<u32>(row_sum(squares)) & ~FLAGS);
}

