// Chooses a task's links from its beam, and writes them as BASE_WIDTH edges, padded with EMPTY. On the base
// layer the first edge goes to its anchor: the nearest node with room to pin a link back.
//
// A workgroup takes one task, with about {{ shape.capacity * 12 + shape.fan * shape.team * 4 }} bytes of workgroup memory.
{% import "hnsw/lib/records.wgsl" as vectors %}
{% import "hnsw/lib/links.wgsl" as lists %}
{% import "hnsw/lib/distance.wgsl" as distances %}
{% import "hnsw/lib/beam.wgsl" as beams %}
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "hnsw/lib/state.wgsl" %}
{% include "hnsw/lib/edges.wgsl" %}
{% include "hnsw/build/lib/prune.wgsl" %}
{{ vectors.declare(records) }}
{{ lists.declare(links) }}
{{ distances.declare(formula, records, shape, query_is_node=true) }}
{{ beams.declare(shape) }}
var<storage, read_write> states: array<vec2u>;
var<storage, read_write> edges: array<vec2u>;

const COINCIDENT_KEY = {{ coincident_key }}u;
const ANCHORS_TRIED = 8u;

var<workgroup> anchor_place: atomic<u32>;

// A node of this batch has no links yet, but will have one pin of its own.
fn as_anchor(node: u32) -> vec2u {
    var pins = 0u;
    var first_pin = NONE;
    for (var slot = 0u; slot < BASE_WIDTH; slot++) {
        let link = link_at(node, 0u, slot);
        first_pin = select(first_pin, link, pins == 0u && is_pinned(link));
        pins += u32(is_pinned(link));
    }
    return vec2u(params.most_pins - clamp(pins, 1u, params.most_pins), first_pin);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) index: u32) {
    if group_number(id) >= params.groups {
        return;
    }
    thread = index;
    let task = params.first + group_number(id);
    open_beam(task, params.beam, NONE);
    if thread == 0u {
        atomicStore(&anchor_place, ANCHORS_TRIED);
    }
    let layer = broadcast(states[state_start(task) + AIM].y, thread);

    var anchor = vec2u();
    if layer == 0u && thread < ANCHORS_TRIED && beam[thread].y != NONE {
        anchor = as_anchor(node_at(thread));
        if anchor.x > 0u {
            atomicMin(&anchor_place, thread);
        }
    }
    // If none has room, the nearest one is the anchor, and attach.wgsl chains the node to it.
    if thread == workgroupUniformLoad(&anchor_place) % ANCHORS_TRIED {
        kept[0] = node_at(thread);
        states[state_start(task) + ANCHOR] = anchor;
    }

    let count = prune(u32(layer == 0u), list_width(layer), list_width(layer) / 2u);
    if thread < BASE_WIDTH {
        let edge = edge_to(kept[thread], task, layer, layer == 0u && thread == 0u);
        edges[task * BASE_WIDTH + thread] = select(EMPTY, edge, thread < count);
    }
}
