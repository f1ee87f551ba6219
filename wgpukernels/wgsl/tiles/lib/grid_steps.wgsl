// The grid on which halves.wgsl splits a row. The row's norm is from half of MOST_STEPS up to MOST_STEPS, so that a product
// of two rows stays below 2^24 steps, where float32 holds every whole number.

const MOST_STEPS = 3968.0f;

// The step, a power of two, for a row whose squared norm has these bits. The floor keeps a product of two steps normal.
fn step_for(squared_norm: u32) -> f32 {
    const FLOOR = (127u - 100u) << 23u;
    let doublings = (i32(max(squared_norm, FLOOR)) - bitcast<i32>(MOST_STEPS * MOST_STEPS)) >> 24u;
    return from_bits(u32(doublings + 128) << 23u);
}
