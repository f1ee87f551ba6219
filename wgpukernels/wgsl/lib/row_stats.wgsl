// A row's stats are one word from tiles/pack.wgsl: flags in the low bits, and for some forms a number above them.

const HAS_TINY = 1u;      // a non-zero value below 2^-38: squared differences may underflow
const HAS_HUGE = 2u;      // a value of 2^53 or more: sums of products may overflow
const NOT_FINITE = 4u;
const NO_DIRECTION = 8u;  // its norm is zero or not finite, so it has no cosine; or it is no distribution
const FLAGS = 15u;
const UNSUITED = 0xffffffffu;  // in place of a shifted row's norm, if too many pairs would cancel

// The stats of a quantized row in an index with several axes: see metrics/lib/estimates.wgsl.
struct LongTrailer {
    x: u32,
    y: u32,
    z: u32,
    w: u32,
    cross_terms: vec4u,
}

const AXIS_BITS = 7u;  // of its `y`, for the number of the row's axis

const TINY_BITS = (127u - 38u) << 23u;
const HUGE_EXPONENT = 53;
// More than the longest row can lose to products that underflow.
const UNDERFLOW = 0x1p-100f;

// `peak` is the bits of a row's largest magnitude. `negated_least` is the largest of 0 - bits over its magnitudes,
// which finds the least one that is not zero.
fn range_flags(peak: u32, negated_least: u32) -> u32 {
    return select(0u, HAS_TINY, negated_least > ~TINY_BITS)
        | select(0u, HAS_HUGE, i32(peak >> 23u) - 127 >= HUGE_EXPONENT)
        | select(0u, NOT_FINITE, peak >= INF_BITS);
}

// At most 2^-19 too low, since the flags take its last bits.
fn squared_norm_of(stats: u32) -> f32 {
    return bitcast<f32>(stats & ~FLAGS);
}

// At least the distance between a wide row and its nearest float32 values.
fn rounding_of(stats: u32) -> f32 {
    return bitcast<f32>(stats & ~FLAGS);
}

fn true_count_of(stats: u32) -> u32 {
    return stats >> 8u;
}

