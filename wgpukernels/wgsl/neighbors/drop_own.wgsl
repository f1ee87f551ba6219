// Empties the entry that is a list's own row. A thread takes one entry, with no workgroup memory.
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
var<storage, read> own_rows: array<u32>;
var<storage, read_write> entries: array<vec2u>;

const THREADS = {{ threads }}u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let number = group_number(id) * THREADS + thread;
    let list = number / params.length;
    // A suspect entry stays, so that NaN in the row is still reported.
    if list < params.lists && entries[number].y == own_rows[list] && entries[number].x != SUSPECT_KEY {
        entries[number] = EMPTY;
    }
}
