// Adding float64 values on their bits, since Metal has no f64. Each 64-bit number here is (high word, low word).

const DOUBLE_INF = vec2u(0x7ff00000u, 0u);

fn plus(a: vec2u, b: vec2u) -> vec2u {
    return a + b + vec2u(u32(a.y + b.y < a.y), 0u);
}

fn minus(a: vec2u, b: vec2u) -> vec2u {
    return a - b - vec2u(u32(a.y < b.y), 0u);
}

// Both shifts take 0 to 63 places.
fn shifted_left(a: vec2u, places: u32) -> vec2u {
    let moved = a << vec2u(places & 31u);
    return select(vec2u(moved.y, 0u), moved | vec2u((a.y >> 1u) >> (~places & 31u), 0u), places < 32u);
}

fn shifted_right(a: vec2u, places: u32) -> vec2u {
    let moved = a >> vec2u(places & 31u);
    return select(vec2u(0u, moved.x), moved | vec2u(0u, (a.x << 1u) << (~places & 31u)), places < 32u);
}

// The digits of a value with no sign, above ten bits that keep what aligning it with another would drop.
fn digits_of(size: vec2u, octave: u32) -> vec2u {
    return shifted_left(size - vec2u((octave - 1u) << 20u, 0u), 10u);
}

// Exact if float64 holds the sum, and otherwise one of its two neighbours. A finite sum must be in range.
fn double_sum(a: vec2u, b: vec2u) -> vec2u {
    const SIZE = vec2u(~SIGN_BIT, NONE);
    let swapped = precedes(a & SIZE, b & SIZE);
    let large = select(a, b, swapped) & SIZE;
    let small = select(b, a, swapped) & SIZE;
    let sign = vec2u(select(a.x, b.x, swapped) & SIGN_BIT, 0u);
    let subtracts = (a.x ^ b.x) >= SIGN_BIT;

    let octaves = max(vec2u(large.x, small.x) >> vec2u(20u), vec2u(1u));
    let first = digits_of(large, octaves.x);
    let second = shifted_right(digits_of(small, octaves.y), min(octaves.x - octaves.y, 63u));
    let total = select(plus(first, second), minus(first, second), subtracts);

    // The leading digit goes to the top, from where it carries into the exponent.
    let zeros = countLeadingZeros(total);
    let places = min(zeros.x + select(0u, min(zeros.y, 31u), total.x == 0u), octaves.x);
    let digits = shifted_left(total, places);
    let carry = ((digits.y & 0x7ffu) + 0x3ffu + ((digits.y >> 11u) & 1u)) >> 11u;
    let size = plus(shifted_right(digits, 11u), vec2u((octaves.x - places) << 20u, carry));

    let finite = select(size | sign, vec2u(), all(total == vec2u()));
    let special = large | sign | vec2u(0u, u32(subtracts & all(small == DOUBLE_INF)));
    return select(special, finite, precedes(large, DOUBLE_INF));
}
