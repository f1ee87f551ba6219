// Reading a row's values less the origin from tiles/sample_origin.wgsl.

struct Sample {
    cancelled: u32,
    origin: array<f32>,
}

var<storage, read> sampled: Sample;

fn shifted(first: u32) -> vec4f {
    let at = select(vec4u(), features(first), in_row(first));
    let origin = vec4f(sampled.origin[at.x], sampled.origin[at.y], sampled.origin[at.z], sampled.origin[at.w]);
    return select(vec4f(), bitcast<vec4f>(load(first)) - origin, in_row(first));
}
