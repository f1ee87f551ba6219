// Sorts each query's hits where they lie, by heapsort. A thread takes one list, with no workgroup memory.
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
{% if ragged %}
var<storage, read> starts: array<u32>;
{% endif %}
var<storage, read_write> entries: array<vec2u>;
{% include "neighbors/tree/lib/heap.wgsl" %}

fn start_of(list: u32) -> u32 {
    return {{ "starts[list]" if ragged else "list * params.k" }};
}

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let list = group_number(id) * {{ threads }}u + thread;
    if list >= params.lists {
        return;
    }
    let start = start_of(list);
    let length = start_of(list + 1u) - start;
    for (var parents = length / 2u; parents > 0u; parents--) {
        _ = sink(start, length, parents - 1u, entries[start + parents - 1u]);
    }
    for (var left = length; left > 1u; left--) {
        let moved = entries[start + left - 1u];
        entries[start + left - 1u] = entries[start];
        _ = sink(start, left - 1u, 0u, moved);
    }
}
