// Copies out the lists that an addition may have changed: those that its edges join, and then those that the
// host names as (node, layer). A row is the layer, the list's number among the base or the upper lists, and
// BASE_WIDTH links; an edge that is EMPTY gives a row of NONE. A thread takes one word, with no workgroup memory.
{% import "hnsw/lib/links.wgsl" as lists %}
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "hnsw/lib/edges.wgsl" %}
{{ lists.declare(links) }}
{% if has_edges %}
var<storage, read> edges: array<vec2u>;
{% endif %}
var<storage, read> named: array<vec2u>;
var<storage, read_write> changes: array<u32>;

const HEADER_WORDS = 2u;

fn list_of(row: u32) -> vec2u {
{% if has_edges %}
    if row < params.edges {
        return vec2u(edges[row].x, layer_of(edges[row]));
    }
{% endif %}
    return named[row - params.edges];
}

fn word_of(node: u32, layer: u32, column: u32) -> u32 {
    if node == NONE {
        return NONE;
    }
    if column >= HEADER_WORDS {
        return link_at(node, layer, column - HEADER_WORDS);
    }
    return select(select(upper[node] + layer - 1u, node, layer == 0u), layer, column == 0u);
}

const THREADS = {{ threads }}u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let at = group_number(id) * THREADS + thread;
    let row = at / (HEADER_WORDS + BASE_WIDTH);
    if row < params.lists {
        let list = list_of(row);
        changes[at] = word_of(list.x, list.y, at % (HEADER_WORDS + BASE_WIDTH));
    }
}
