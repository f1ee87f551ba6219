// Links each new duplicate of a row to the one before it, both ways. The earlier one's link takes its last slot.
// A thread takes one pair, with no workgroup memory.
{% import "hnsw/lib/links.wgsl" as lists %}
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
{{ lists.declare(links, "read_write") }}
var<storage, read> pairs: array<vec2u>;

const THREADS = {{ threads }}u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let pair = group_number(id) * THREADS + thread;
    if pair >= params.pairs {
        return;
    }
    let earlier = pairs[pair].x;
    let node = pairs[pair].y;
    set_link(node, 0u, 0u, earlier | PINNED);

    let displaced = link_at(earlier, 0u, BASE_WIDTH - 1u);
    if is_pinned(displaced) {
        var slot = BASE_WIDTH - 2u;
        while slot > 0u && is_pinned(link_at(earlier, 0u, slot)) {
            slot--;
        }
        set_link(earlier, 0u, slot, displaced);
    }
    set_link(earlier, 0u, BASE_WIDTH - 1u, node | DUPLICATE);
}
