// Refills a list that links to removed nodes, which are those from `params.nodes` on. It keeps its other links,
// and takes new ones from the removed nodes' own lists, by the diversity rule. It may have gaps, which are closed.
//
// A workgroup takes one list, with about {{ shape.capacity * 12 + shape.fan * (shape.team + 5) * 4 }} bytes of workgroup memory.
{% import "hnsw/lib/records.wgsl" as vectors %}
{% import "hnsw/lib/links.wgsl" as lists %}
{% import "hnsw/lib/distance.wgsl" as distances %}
{% import "hnsw/lib/beam.wgsl" as beams %}
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "hnsw/build/lib/prune.wgsl" %}
{{ vectors.declare(records) }}
{{ lists.declare(links, "read_write") }}
{{ distances.declare(formula, records, shape, query_is_node=true) }}
{{ beams.declare(shape, resumes=false) }}
// (node, layer). The slot of the first new link is added above the layer's 8 bits, for return_edges.wgsl.
var<storage, read_write> lists: array<vec2u>;

const COINCIDENT_KEY = {{ coincident_key }}u;

// The list's own node, and then the removed ones that it links to.
var<workgroup> donors: array<u32, FAN + 1u>;

// Puts the links that stay in `kept`, with the pins first. Gives their number, and that of the donors.
fn sort_links(node: u32, held: u32) -> vec2u {
    if thread < FAN {
        open[thread] = held;
    }
    workgroupBarrier();
    var count = vec2u(0u, 1u);
    if thread == 0u {
        donors[0] = node;
        for (var turn = params.zero; turn < 2u * FAN; turn++) {
            let link = open[turn % FAN];
            if link != NONE && is_pinned(link) == (turn < FAN) {
                if (link & NODE_BITS) < params.nodes {
                    kept[count.x] = link;
                    count.x++;
                } else {
                    donors[count.y] = link & NODE_BITS;
                    count.y++;
                }
            }
        }
    }
    return vec2u(broadcast(count.x, thread), broadcast(count.y, thread));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) index: u32) {
    if group_number(id) >= params.groups {
        return;
    }
    thread = index;
    let node = lists[group_number(id)].x;
    let layer = broadcast(lists[group_number(id)].y, thread);
    let width = list_width(layer);
    clear_beam(NONE);
    set_query(node);
    let held = sort_links(node, link_at(node, layer, thread));
    for (var turn = 0u; turn < min(held.y, params.offers); turn++) {
        let candidate = link_at(donors[turn], layer, thread) & NODE_BITS;
        offer(select(NONE, candidate, candidate < params.nodes && candidate != node), CAPACITY, NONE);
        workgroupBarrier();
    }
    let count = prune(held.x, width - width / 8u, width * 3u / 4u);
    storageBarrier();
    if thread == 0u {
        lists[group_number(id)].y = (held.x << 8u) | layer;
    }
    if thread < width {
        set_link(node, layer, thread, select(NONE, kept[thread], thread < count));
    }
}
