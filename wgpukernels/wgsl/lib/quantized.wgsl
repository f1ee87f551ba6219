// The stats of a row that tiles/lib/quantize.wgsl made into int8. The quantized row is its codes times `step`.

struct Quantized {
    step: f32,
    square: f32,  // the quantized row's squared norm
    error: f32,   // at least its distance from the true row, with room for every float32 rounding
    flags: u32,
}

