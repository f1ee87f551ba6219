// Turns distances into similarity scores. A workgroup takes 1,024 values and no workgroup memory.
{% include "lib/params.wgsl" %}
@group(0) @binding(0) var<storage, read> distances: array<f32>;
@group(0) @binding(1) var<storage, read_write> scores: array<f32>;
@group(0) @binding(2) var<uniform> params: Params;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let first = group_number(id) * 1024u + thread;
    for (var at = first; at < min(first + 1024u, params.count); at += 256u) {
        let distance = distances[params.source_offset + at];
        scores[params.offset + at] = {{ formula }};
    }
}
