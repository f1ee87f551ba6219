// Keys for the types that float32 cannot hold: float64, and integers of 32 or 64 bits.
//
// A value and its key are each (high word, low word), so `precedes` compares keys. A value of 32 bits is a high
// word. The type is in the parameters, from `selection/keys.py`, so one pipeline serves them all.

const WIDE_INF = vec2u(0x7ff00000u, 0u);

// From a value's first and last words in memory, which are the same word if it has only one.
fn wide_value(first_word: u32, last_word: u32) -> vec2u {
    return vec2u(last_word, select(0u, first_word, params.value_words == 2u));
}

fn is_wide_nan(value: vec2u) -> bool {
    return (params.value_is_float == 1u) & precedes(WIDE_INF, vec2u(value.x & ~SIGN_BIT, value.y));
}

// Orders as the value does. Both zeros have one key.
fn wide_key(value: vec2u) -> vec2u {
    let of_float = select(vec2u(value.x | SIGN_BIT, value.y), ~value, precedes(vec2u(SIGN_BIT, 0u), value));
    return select(vec2u(value.x ^ params.value_sign_bit, value.y), of_float, params.value_is_float == 1u);
}

// The key, in the opposite order if `flip` is all ones. NaN gets `nan_key` in both words either way.
fn wide_ranking(value: vec2u, flip: u32, nan_key: u32) -> vec2u {
    return select(wide_key(value) ^ vec2u(flip), vec2u(nan_key), is_wide_nan(value));
}

fn wide_value_of(key: vec2u) -> vec2u {
    let is_negative_float = (params.value_is_float == 1u) & (key.x < SIGN_BIT);
    return select(vec2u(key.x ^ params.value_sign_bit, key.y), ~key, is_negative_float);
}
