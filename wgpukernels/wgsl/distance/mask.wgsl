// Overwrites the scores of vectors of another width than the query's.
// A thread takes one score, with no workgroup memory.
{% include "lib/placement.wgsl" %}
var<storage, read> widths: array<f32>;
var<storage, read_write> scores: array<f32>;

const THREADS = {{ threads }}u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_number(id);
    let places = row_places(params.first_row + group / params.across);
    let column = group % params.across * THREADS + thread;
    if is_stored(places, column) && widths[params.widths_offset + column] != params.width {
        scores[params.offset + places.start + column] = params.invalid;
    }
}
