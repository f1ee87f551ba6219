// The stats of a row that tiles/lib/residual.wgsl has prepared. The packed row is its words times `step`.

struct Sizes {
    step: f32,
    square: f32,  // of `norm`, or FAR for a row of padding
    norm: f32,    // of the true row
    error: f32,   // at least the distance between the two
}

const FAR = 0x1p120f;
