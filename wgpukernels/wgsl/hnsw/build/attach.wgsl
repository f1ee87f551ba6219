// Writes each task's own list. A thread takes one task, with no workgroup memory.
//
// Pinned links keep the base layer strongly connected. A new node pins one link, to its anchor, and link.wgsl
// pins the link back. An anchor has room for only a few such dependents. The rest pin each other in a chain, which
// starts at the last one with room and ends at the anchor. If it has room for none, the chain is spliced into its
// first pinned link.
{% import "hnsw/lib/links.wgsl" as lists %}
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "hnsw/lib/state.wgsl" %}
{% include "hnsw/lib/edges.wgsl" %}
{{ lists.declare(links, "read_write") }}
var<storage, read> edges: array<vec2u>;
var<storage, read> sorted: array<vec2u>;
var<storage, read> states: array<vec2u>;

fn place_of(edge: vec2u) -> u32 {
    var low = 0u;
    var high = params.tasks * BASE_WIDTH;
    while low < high {
        let middle = (low + high) / 2u;
        if precedes(sorted[middle], edge) {
            low = middle + 1u;
        } else {
            high = middle;
        }
    }
    return low;
}

fn pinned_by(dependent: vec2u) -> u32 {
    let anchor = states[state_start(task_of(dependent)) + ANCHOR];
    let place = place_of(dependent);
    if place - place_of(vec2u(dependent.x, 0u)) + 1u < anchor.x {
        return dependent.x;
    }
    if place + 1u < params.tasks * BASE_WIDTH && sorted[place + 1u].x == dependent.x && is_dependent(sorted[place + 1u]) {
        return states[state_start(task_of(sorted[place + 1u])) + TASK].x;
    }
    return select(anchor.y & NODE_BITS, dependent.x, anchor.x > 0u);
}

const THREADS = {{ threads }}u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let task = group_number(id) * THREADS + thread;
    if task >= params.tasks {
        return;
    }
    let node = states[state_start(task) + TASK].x;
    let layer = states[state_start(task) + AIM].y;
    var pinned = NONE;
    var slot = 0u;
    if layer == 0u {
        pinned = pinned_by(edges[task * BASE_WIDTH]);
        set_link(node, 0u, 0u, pinned | PINNED);
        slot = 1u;
    }
    for (var chosen = 0u; chosen < BASE_WIDTH && slot < list_width(layer); chosen++) {
        let link = edges[task * BASE_WIDTH + chosen].x;
        if link != NONE && link != pinned {
            set_link(node, layer, slot, link);
            slot++;
        }
    }
}
