// Writes each task's own list. A thread takes one task, with no workgroup memory.
//
// Pinned links keep the base layer strongly connected. A new node pins one link, to its host, and link.wgsl
// pins the link back. The guests that a host has no room for form a chain from its last guest back to it. If
// it has room for none, the chain is spliced into its first pinned link.
{% set links_binding, links_access = 3, "read_write" %}
{% include "lib/params.wgsl" %}
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "lib/state.wgsl" %}
{% include "lib/links.wgsl" %}
{% include "lib/edges.wgsl" %}
@group(0) @binding(0) var<storage, read> edges: array<vec2u>;
@group(0) @binding(1) var<storage, read> sorted: array<vec2u>;
@group(0) @binding(2) var<storage, read> states: array<vec2u>;
@group(0) @binding({{ links_binding + links.pages.total + 1 }}) var<uniform> params: Params;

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

fn pinned_by(guest: vec2u) -> u32 {
    let host = states[state_start(task_of(guest)) + HOST];
    let place = place_of(guest);
    if place - place_of(vec2u(guest.x, 0u)) + 1u < host.x {
        return guest.x;
    }
    if place + 1u < params.tasks * BASE_WIDTH && sorted[place + 1u].x == guest.x && is_guest(sorted[place + 1u]) {
        return states[state_start(task_of(sorted[place + 1u])) + TASK].x;
    }
    return select(host.y & NODE_BITS, guest.x, host.x > 0u);
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let task = group_number(id) * 64u + thread;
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
