// Floats by their bits. Drivers fold `x != x`, drop NaN in min and max, and may flush denormals.
//
// Metal's fast-math also assumes that no float is NaN or infinite. It deletes such a constant, even one written as
// bits, and a test for one. So INF_BITS and NAN_BITS become values only through `hidden`, and a float's bits are
// compared with them only through `magnitude` or `hidden`.

const SIGN_BIT = 0x80000000u;
const INF_BITS = 0x7f800000u;
const NAN_BITS = 0x7fc00000u;
const MANTISSA_MASK = 0x007fffffu;
const ONE_BITS = 0x3f800000u;
const SMALLEST_NORMAL_BITS = 0x00800000u;

// Four values, each as the sum of three float32s with no rounding. `high` is the nearest float32.
struct Split {
    high: vec4f,
    middle: vec4f,
    low: vec4f,
}

// Four float64 values, as their words. lib/encodings/float64.wgsl narrows and splits them.
struct Doubles {
    low: vec4u,
    high: vec4u,
}

const REBIAS = 1023u - 127u;

// The float64 values of these float32 bits. A denormal becomes zero.
fn as_doubles(bits: vec4u) -> Doubles {
    let size = bits & vec4u(magnitude_mask());
    let rebias = select(vec4u(REBIAS << 20u), vec4u(REBIAS << 21u), size >= vec4u(INF_BITS));
    let kept = size >= vec4u(SMALLEST_NORMAL_BITS);
    let high = select(vec4u(), (size >> vec4u(3u)) + rebias, kept) | (bits & vec4u(SIGN_BIT));
    return Doubles(select(vec4u(), bits << vec4u(29u), kept), high);
}

// The same bits, of which the compiler then knows nothing.
fn hidden(bits: u32) -> u32 {
    return bits ^ params.zero;
}

// ~SIGN_BIT. Hiding a mask, unlike a value, adds no work to a loop. The shift shows the compiler the result's range.
fn magnitude_mask() -> u32 {
    return hidden(0xffffffffu) >> 1u;
}

// Orders as |x| does, with NaN above infinity.
fn magnitude(x: f32) -> u32 {
    return bitcast<u32>(x) & magnitude_mask();
}

fn from_bits(bits: u32) -> f32 {
    return bitcast<f32>(bits);
}

fn nan_if(condition: bool, otherwise: f32) -> f32 {
    return from_bits(select(bitcast<u32>(otherwise), hidden(NAN_BITS), condition));
}

fn inf_if(condition: bool, otherwise: f32) -> f32 {
    return from_bits(select(bitcast<u32>(otherwise), hidden(INF_BITS), condition));
}

fn is_normal(x: f32) -> bool {
    return magnitude(x) - SMALLEST_NORMAL_BITS < INF_BITS - SMALLEST_NORMAL_BITS;
}

fn exponent(x: f32) -> i32 {
    return i32(magnitude(x) >> 23u) - 127;
}

// In [1, 2).
fn mantissa(x: f32) -> f32 {
    return bitcast<f32>((bitcast<u32>(x) & MANTISSA_MASK) | ONE_BITS);
}

// Exactly x * 2^power, saturating at zero and infinity.
fn times_pow2(x: f32, power: i32) -> f32 {
    let bits = bitcast<u32>(x);
    let moved = exponent(x) + power;
    let saturated = (bits & SIGN_BIT) | select(0u, hidden(INF_BITS), moved > 0);
    let scaled = select(saturated, bits + (bitcast<u32>(power) << 23u), u32(moved + 126) <= 253u);
    return select(x, bitcast<f32>(scaled), is_normal(x));
}

// Scales by the power of two that brings `peak` near 1. Works on bits, so denormals survive.
fn rescale(bits: vec4u, peak: u32) -> vec4f {
    let biased = (bits >> vec4u(23u)) & vec4u(255u);
    let digits = (bits & vec4u(MANTISSA_MASK)) | (min(biased, vec4u(1u)) << vec4u(23u));
    let power = max(vec4i(max(biased, vec4u(1u))) - i32(max(peak >> 23u, 1u)) + (127 - 23), vec4i());
    return vec4f(digits) * bitcast<vec4f>((vec4u(power) << vec4u(23u)) | (bits & vec4u(SIGN_BIT)));
}

// A GPU's sqrt can be two ulp off, giving 3.0000002 for 9. Rounding the guess to 20 bits makes the root of
// a perfect square exact, and keeps NVIDIA's compiler from cancelling the Newton step that restores the
// other roots. Without a fused multiply-add, the very largest squares overflow.
fn normal_root(square: f32) -> f32 {
    let inverse = inverseSqrt(square);
    let guess = bitcast<f32>((bitcast<u32>(square * inverse) + 8u) & ~15u);
    return fma(fma(-guess, guess, square), 0.5 * inverse, guess);
}

fn root(square: f32) -> f32 {
    return select(square, normal_root(square), is_normal(square));
}

