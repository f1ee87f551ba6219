// Turns the entries of assign.wgsl into int64 labels. A thread takes one row, with no workgroup memory.
var<storage, read> entries: array<vec2u>;
var<storage, read_write> labels: array<vec2u>;

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = group_number(id) * {{ threads }}u + thread;
    if row < params.rows {
        labels[row] = vec2u(entries[row].x, 0u);
    }
}
