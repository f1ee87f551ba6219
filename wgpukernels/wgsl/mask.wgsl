// Overwrites the scores of vectors of another width than the query's.
// A workgroup takes 256 scores of one query, and no workgroup memory.
{% include "lib/params.wgsl" %}
{% include "lib/placement.wgsl" %}
@group(0) @binding(0) var<storage, read> widths: array<f32>;
@group(0) @binding(1) var<storage, read_write> scores: array<f32>;
@group(0) @binding(2) var<uniform> params: Params;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_number(id);
    let places = row_places(params.first_row + group / params.across);
    let column = group % params.across * 256u + thread;
    if is_stored(places, column) && widths[params.widths_offset + column] != params.width {
        scores[params.offset + places.start + column] = params.invalid;
    }
}
