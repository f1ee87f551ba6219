{# The nodes' link lists. `links` is a `LinkLayout` of hnsw/links.py, and `access` is read or read_write. #}
{% import "lib/pages.wgsl" as paged %}

{% macro declare(links, access="read") %}
// Links are stored inverted, so that cleared memory reads as NONE.
{{ paged.bind("base", links.pages, access, "u32") -}}
var<storage, {{ access }}> upper: array<u32>;

const BASE_WIDTH = {{ links.base_width }}u;
const UPPER_WIDTH = {{ links.upper_width }}u;
// Flags on base links, shared with `hnsw/graph.py`.
const PINNED = 0x80000000u;
const DUPLICATE = 0x40000000u;
const NODE_BITS = 0x3fffffffu;

fn is_pinned(link: u32) -> bool {
    return (link & ~NODE_BITS) == PINNED;
}

fn is_duplicate(link: u32) -> bool {
    return (link & ~NODE_BITS) == DUPLICATE;
}

fn list_width(layer: u32) -> u32 {
    return select(UPPER_WIDTH, BASE_WIDTH, layer == 0u);
}

fn base_place(node: u32, slot: u32) -> u32 {
    return {{ paged.row(links.pages, "node") }} * BASE_WIDTH + slot;
}

fn upper_place(node: u32, layer: u32, slot: u32) -> u32 {
    return params.node_room + (upper[node] + layer - 1u) * UPPER_WIDTH + slot;
}

// NONE past the end of the list.
fn link_at(node: u32, layer: u32, slot: u32) -> u32 {
    var stored = 0u;
    if layer == 0u && slot < BASE_WIDTH {
{% call(page) paged.holding("base", links.pages, "node") %}
        stored = {{ page }}[base_place(node, slot)];
{% endcall %}
    } else if layer != 0u && slot < UPPER_WIDTH {
        stored = upper[upper_place(node, layer, slot)];
    }
    return ~stored;
}
{% if access == "read_write" %}

fn set_link(node: u32, layer: u32, slot: u32, link: u32) {
    if layer == 0u {
{% call(page) paged.holding("base", links.pages, "node") %}
        {{ page }}[base_place(node, slot)] = ~link;
{% endcall %}
    } else {
        upper[upper_place(node, layer, slot)] = ~link;
    }
}
{% endif %}
{% endmacro %}
