// The values as they are.

fn pack_row() -> u32 {
    var largest = vec4u();
    var negated_least = vec4u();
    for (var k = lane; writes_at(k); k += STRIDE) {
        let bits = load(k);
        largest = max(largest, magnitudes(bits));
        negated_least = max(negated_least, vec4u() - magnitudes(bits));
        write_step(k, bits);
    }
    return range_flags(row_max(largest), row_max(negated_least));
}

