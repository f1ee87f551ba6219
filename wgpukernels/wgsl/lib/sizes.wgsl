// The stats of a row that tiles/lib/residual.wgsl has prepared. The packed row is its words times `step`.

struct Sizes {
    step: f32,
    square: f32,  // the true row's squared norm, or FAR for a row of padding
    norm: f32,    // at least its norm, and well above `error`
    error: f32,   // at least the distance between the two rows
}

const FAR = 0x1p120f;
