// A row that round.wgsl made into bytes. The rounded row is its bytes times `step`.

struct Rounded {
    step: f32,
    square: f32,  // the rounded row's squared norm
    error: f32,   // at least its distance from the true row, with room for every float32 rounding
    flags: u32,
}

