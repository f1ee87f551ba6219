// Truth values, 32 to a word, which read as 0 and 1. The host packs them, so there is no `encode`.

fn decode(word: u32, place: u32, scale: f32) -> u32 {
    return ((word >> place) & 1u) * ONE_BITS;
}
