// Values as they are, one to a word.

fn encode(bits: u32, column: u32) -> u32 {
    return bits;
}

fn decode(word: u32, place: u32, column: u32) -> u32 {
    return word;
}
