// What pack.wgsl found out about a row: flags in the low byte, and a number above them.

const HAS_TINY = 1u;      // a non-zero value below 2^-38: squared differences may underflow
const HAS_HUGE = 2u;      // a value of 2^53 or more: sums of products may overflow
const NOT_FINITE = 4u;
const NO_DIRECTION = 8u;  // its norm is zero or not finite, so it has no cosine

const TINY_BITS = (127u - 38u) << 23u;
const HUGE_EXPONENT = 53;

fn noted_number(note: u32) -> u32 {
    return note >> 8u;
}

