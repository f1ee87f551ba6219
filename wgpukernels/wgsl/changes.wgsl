// Copies out the lists that an addition may have changed: those that its edges join, and then those that the
// host names as (node, layer). A row is the layer, the list's number among the base or the upper lists, and
// BASE_WIDTH links; an edge that is EMPTY gives a row of NONE. A thread takes one word, with no workgroup memory.
{% set links_binding, links_access = 2, "read" %}
{% set rest = links_binding + links.pages.total + 1 %}
{% include "lib/params.wgsl" %}
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "lib/links.wgsl" %}
{% include "lib/edges.wgsl" %}
@group(0) @binding(0) var<storage, read> edges: array<vec2u>;
@group(0) @binding(1) var<storage, read> named: array<vec2u>;
@group(0) @binding({{ rest }}) var<storage, read_write> changes: array<u32>;
@group(0) @binding({{ rest + 1 }}) var<uniform> params: Params;

const HEADER_WORDS = 2u;

fn list_of(row: u32) -> vec2u {
    if row >= params.edges {
        return named[row - params.edges];
    }
    return vec2u(edges[row].x, layer_of(edges[row]));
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

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let at = group_number(id) * 64u + thread;
    let row = at / (HEADER_WORDS + BASE_WIDTH);
    if row < params.lists {
        let list = list_of(row);
        changes[at] = word_of(list.x, list.y, at % (HEADER_WORDS + BASE_WIDTH));
    }
}
