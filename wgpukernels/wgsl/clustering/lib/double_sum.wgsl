// Adding to a float64, on its bits. A vec2u is a 64-bit integer or a float64, with the low word first.

fn shifted_left(x: vec2u, by: u32) -> vec2u {
    let within = vec2u(x.x << (by % 32u), (x.y << (by % 32u)) | ((x.x >> 1u) >> (31u - by % 32u)));
    return select(within, vec2u(0u, within.x), by >= 32u);
}

fn shifted_right(x: vec2u, by: u32) -> vec2u {
    let within = vec2u((x.x >> (by % 32u)) | ((x.y << 1u) << (31u - by % 32u)), x.y >> (by % 32u));
    return select(select(within, vec2u(within.y, 0u), by >= 32u), vec2u(), by >= 64u);
}

fn integer_sum(a: vec2u, b: vec2u) -> vec2u {
    return vec2u(a.x + b.x, a.y + b.y + u32(a.x + b.x < a.x));
}

fn negated_if(condition: bool, x: vec2u) -> vec2u {
    return select(x, integer_sum(~x, vec2u(1u, 0u)), condition);
}

fn biased_exponent(x: vec2u) -> u32 {
    return (x.y >> 20u) & 2047u;
}

// As a signed integer, in which bit 61 is the leading bit of a value with the biased exponent `top`.
fn fixed_point(x: vec2u, top: u32) -> vec2u {
    let digits = shifted_left(vec2u(x.x, (x.y & 0xfffffu) | 0x100000u), 9u);
    return negated_if(x.y >= SIGN_BIT, shifted_right(digits, top - biased_exponent(x)));
}

// x + step * 2^power, to within an ulp of the larger.
fn double_sum(x: vec2u, step: f32, power: i32) -> vec2u {
    let bits = bitcast<u32>(step);
    let y = vec2u(bits << 29u, (bits & SIGN_BIT) | (u32(exponent(step) + power + 1023) << 20u) | ((bits & MANTISSA_MASK) >> 3u));
    let top = max(biased_exponent(x), biased_exponent(y));
    let sum = integer_sum(fixed_point(x, top), fixed_point(y, top));
    let size = negated_if(sum.y >= SIGN_BIT, sum);
    let leading = select(32u + firstLeadingBit(size.y), firstLeadingBit(size.x), size.y == 0u);
    let digits = shifted_right(integer_sum(shifted_left(size, 62u - leading), vec2u(512u, 0u)), 10u);
    let result = vec2u(digits.x, (digits.y + ((top + leading - 62u) << 20u)) | (sum.y & SIGN_BIT));
    return select(x, select(result, vec2u(), (size.x | size.y) == 0u), is_normal(step));
}
