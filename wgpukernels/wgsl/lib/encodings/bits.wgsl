// Truth values, 32 to a word, which read as 0 and 1. As in `np.packbits`, each byte starts with its highest bit.

fn decode(word: u32, place: u32, column: u32) -> u32 {
    return ((word >> (place ^ 7u)) & 1u) * ONE_BITS;
}
