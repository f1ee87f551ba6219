// Writes an edge for each link that repair.wgsl added, if there is none back, for link.wgsl to return it.
// A thread takes one slot of one list, with no workgroup memory.
{% import "hnsw/lib/links.wgsl" as lists %}
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "hnsw/lib/state.wgsl" %}
{% include "hnsw/lib/edges.wgsl" %}
{{ lists.declare(links) }}
var<storage, read> lists: array<vec2u>;  // (node, its first new slot << 8 | layer)
var<storage, read_write> states: array<vec2u>;
var<storage, read_write> edges: array<vec2u>;

const THREADS = {{ threads }}u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let at = group_number(id) * THREADS + thread;
    let task = at / BASE_WIDTH;
    let slot = at % BASE_WIDTH;
    if task >= params.tasks {
        return;
    }
    let node = lists[task].x;
    let layer = lists[task].y & 0xffu;
    if slot == 0u {
        states[state_start(task) + TASK] = vec2u(node, 0u);
    }
    let link = link_at(node, layer, slot);
    var is_wanted = link != NONE && slot >= lists[task].y >> 8u;
    for (var other = 0u; is_wanted && other < list_width(layer); other++) {
        is_wanted = (link_at(link & NODE_BITS, layer, other) & NODE_BITS) != node;
    }
    edges[at] = select(EMPTY, edge_to(link & NODE_BITS, task, layer, false), is_wanted);
}
