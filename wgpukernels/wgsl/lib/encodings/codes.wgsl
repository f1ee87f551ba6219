// Codes of 8 bits or fewer, from tiles/lib/forms/codes.wgsl, which read as signed bytes.
//
// A word has a plane of four codes for each quad of values. Plane 0 is the highest bits of its bytes, and plane 1
// the next. A code that is cut short stands for the middle of its range, so 4 bits give ±8, ±24 and so on up to ±120.

fn plane_bytes(word: u32, plane: u32) -> u32 {
    const BITS = 32u / PER_WORD;
    const KEPT = ((0xff00u >> BITS) & 0xffu) * 0x01010101u;
    const MIDDLE = (0x80u >> BITS) * 0x01010101u;
    return ((word << (BITS * plane)) & KEPT) | MIDDLE;
}

fn decode(word: u32, place: u32, column: u32) -> u32 {
    let byte = plane_bytes(word, place / 4u) << (24u - 8u * (place % 4u));
    return bitcast<u32>(f32(bitcast<i32>(byte) >> 24u));
}
