// An entry is (key, index), and sorts as one 64-bit integer: ties go to the lower index, and fast-math
// cannot upset the order.

const NONE = 0xffffffffu;
const EMPTY = vec2u(NONE, NONE);

// In an exact search, the key of a pair that holds NaN or inf, or whose prefiltered distance is unusable.
const SUSPECT_KEY = 0u;
// In an exact search, the index of the entry that stands for all the rows that a prefilter left out.
const LEFT_OUT = 0xfffffffeu;

fn precedes(a: vec2u, b: vec2u) -> bool {
    return (a.x < b.x) | ((a.x == b.x) & (a.y < b.y));
}

// Orders as the float with these bits does. Both zeros have one key.
fn key_of(bits: u32) -> u32 {
    return select(bits | SIGN_BIT, ~bits, bits > SIGN_BIT);
}

// The key, in the opposite order if `flip` is all ones. NaN gets `nan_key` either way.
fn ranking(bits: u32, flip: u32, nan_key: u32) -> u32 {
    return select(key_of(bits) ^ flip, nan_key, (bits & ~SIGN_BIT) > INF_BITS);
}

fn bits_of(key: u32) -> u32 {
    return select(~key, key & ~SIGN_BIT, key >= SIGN_BIT);
}

