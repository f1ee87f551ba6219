// A row less `origin`, times `params.scale`. Products of such rows cancel little, and keep within float32's range.
{% include "metrics/lib/joins.wgsl" %}
{% include "lib/sizes.wgsl" %}
var<storage, read> origin: array<f32>;

fn residual(first: u32) -> vec4f {
    let at = select(vec4u(), features(first), in_row(first));
    let middle = Split(vec4f(origin[at.x], origin[at.y], origin[at.z], origin[at.w]), vec4f(), vec4f());
    return select(vec4f(), fenced(exact_difference(middle, source_split(row_start, at)) * params.scale), in_row(first));
}

fn sizes_of(step: f32, norm: f32, error: f32) -> Sizes {
    return Sizes(step, select(norm * norm, FAR, row_length == 0u), max(norm, 16.0 * error), error);
}
