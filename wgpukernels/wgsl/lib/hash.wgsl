// A bijection that looks random, and takes only 0 to 0. It is the finaliser of MurmurHash3.
fn hashed(word: u32) -> u32 {
    let first = (word ^ (word >> 16u)) * 0x85ebca6bu;
    let second = (first ^ (first >> 13u)) * 0xc2b2ae35u;
    return second ^ (second >> 16u);
}
