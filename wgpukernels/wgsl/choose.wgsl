// Chooses a task's links from its beam, and writes them as BASE_WIDTH edges, padded with EMPTY. On the base
// layer the first edge goes to its host: the nearest node with room to pin a link back.
//
// A workgroup takes one task, with about {{ shape.capacity * 12 + shape.fan * shape.team * 4 }} bytes of workgroup memory.
{% set stored_query, links_binding, links_access = true, records.pages.total, "read" %}
{% set rest = links_binding + links.pages.total + 1 %}
{% include "lib/params.wgsl" %}
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "lib/state.wgsl" %}
{% include "lib/records.wgsl" %}
{% include "lib/links.wgsl" %}
{% include "lib/distance.wgsl" %}
{% include "lib/beam.wgsl" %}
{% include "lib/edges.wgsl" %}
{% include "lib/prune.wgsl" %}
@group(0) @binding({{ rest }}) var<storage, read_write> states: array<vec2u>;
@group(0) @binding({{ rest + 1 }}) var<storage, read_write> edges: array<vec2u>;
@group(0) @binding({{ rest + 2 }}) var<uniform> params: Params;

const HOSTS_TRIED = 8u;

var<workgroup> saved_layer: u32;
var<workgroup> host_place: atomic<u32>;

// A node of this batch has no links yet, but will have one pin of its own.
fn as_host(node: u32) -> vec2u {
    var pins = 0u;
    var first_pin = NONE;
    for (var slot = 0u; slot < BASE_WIDTH; slot++) {
        let link = link_at(node, 0u, slot);
        first_pin = select(first_pin, link, pins == 0u && is_pinned(link));
        pins += u32(is_pinned(link));
    }
    return vec2u(params.most_pins - clamp(pins, 1u, params.most_pins), first_pin);
}

@compute @workgroup_size({{ shape.threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) index: u32) {
    if group_number(id) >= params.groups {
        return;
    }
    thread = index;
    let task = params.first + group_number(id);
    open_beam(task, params.beam, NONE);
    if thread == 0u {
        saved_layer = states[state_start(task) + AIM].y;
        atomicStore(&host_place, HOSTS_TRIED);
    }
    let layer = workgroupUniformLoad(&saved_layer);

    var host = vec2u();
    if layer == 0u && thread < HOSTS_TRIED && beam[thread].y != NONE {
        host = as_host(node_at(thread));
        if host.x > 0u {
            atomicMin(&host_place, thread);
        }
    }
    // If none has room, the nearest one takes it into a chain.
    if thread == workgroupUniformLoad(&host_place) % HOSTS_TRIED {
        kept[0] = node_at(thread);
        states[state_start(task) + HOST] = host;
    }

    let count = prune(u32(layer == 0u), list_width(layer), list_width(layer) / 2u);
    if thread < BASE_WIDTH {
        let edge = edge_to(kept[thread], task, layer, layer == 0u && thread == 0u);
        edges[task * BASE_WIDTH + thread] = select(EMPTY, edge, thread < count);
    }
}
