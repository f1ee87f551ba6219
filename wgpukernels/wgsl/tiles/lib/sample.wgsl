// The sampled rows of both operands, and what is found from them for expand.wgsl.

struct Sample {
    cancelled: atomic<u32>,
    origin: array<f32>,
}

var<storage, read> left: array<f32>;
var<storage, read> right: array<f32>;
var<storage, read_write> sampled: Sample;

fn sampled_pair(left_row: u32, right_row: u32, feature: u32) -> vec2f {
    return vec2f(
        left[params.left_offset + left_row * params.left_stride + feature],
        right[params.right_offset + right_row * params.right_stride + feature],
    );
}

