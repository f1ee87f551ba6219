// IEEE half precision, two values to a word.

// Rounds to nearest even, as NumPy does. `pack2x16float` may round either way.
fn encode(bits: u32, column: u32) -> u32 {
    let size = bits & ~SIGN_BIT;
    let normal = (size - (112u << 23u) + 0xfffu + ((size >> 13u) & 1u)) >> 13u;
    let denormal = u32(round(bitcast<f32>(min(size, ONE_BITS)) * 0x1p24f));
    return select(denormal, normal, size >= 113u << 23u) | ((bits >> 16u) & 0x8000u);
}

fn decode(word: u32, place: u32, column: u32) -> u32 {
    let pair = unpack2x16float(word);
    return bitcast<u32>(select(pair.x, pair.y, place == 1u));
}
