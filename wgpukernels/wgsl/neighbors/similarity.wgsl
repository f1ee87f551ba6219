// Turns distances into similarity scores. A thread takes one value, with no workgroup memory.
var<storage, read> distances: array<f32>;
var<storage, read_write> scores: array<f32>;

const THREADS = {{ threads }}u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let at = group_number(id) * THREADS + thread;
    if at < params.count {
        let distance = distances[params.source_offset + at];
        scores[params.offset + at] = {{ formula }};
    }
}
