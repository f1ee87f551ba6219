{# A record for each row of an array, as the vertex of a graph whose components grow: `Vertices` in neighbors/across.py.
   Distances are held as the keys of lib/entries.wgsl. graph/boruvka.wgsl keeps the table up to date. #}
{% import "lib/pages.wgsl" as paged %}

{% macro declare(pages) %}
{{ paged.bind("vertices", pages, "read_write", "array<atomic<u32>, 8>") }}
const COMPONENT = 0u;  // the number of one of its rows, which is called its root
const CORE = 1u;  // the row's core distance, or NONE if the row has no edges
// The row's lightest edge out of its component, as an entry. If the second word is NONE, the edge is not known,
// but is heavier than the first word.
const NEAREST_KEY = 2u;
const NEAREST_ROW = 3u;
// In a root, the lightest edge out of the component, and its two ends. A root that joins another keeps these.
const EDGE_KEY = 4u;
const EDGE_LOW = 5u;
const EDGE_HIGH = 6u;
const PARENT = 7u;  // in a root, the one that it joins

fn read_field(row: u32, field: u32) -> u32 {
    var word = 0u;
{% call(page) paged.holding("vertices", pages, "row") %}
    word = atomicLoad(&{{ page }}[{{ paged.row(pages, "row") }}][field]);
{% endcall %}
    return word;
}

fn write_field(row: u32, field: u32, word: u32) {
{% call(page) paged.holding("vertices", pages, "row") %}
    atomicStore(&{{ page }}[{{ paged.row(pages, "row") }}][field], word);
{% endcall %}
}

// The field keeps the least word that it is offered. Reading first spares a large component most of the atomics.
fn lower_field(row: u32, field: u32, word: u32) {
    if word < read_field(row, field) {
{% call(page) paged.holding("vertices", pages, "row") %}
        atomicMin(&{{ page }}[{{ paged.row(pages, "row") }}][field], word);
{% endcall %}
    }
}

fn tag_of(row: u32) -> vec2u {
    return vec2u(read_field(row, COMPONENT), read_field(row, CORE));
}

// The heaviest edge from the row that could still be its component's lightest.
fn limit_of(row: u32) -> u32 {
    return min(read_field(read_field(row, COMPONENT), EDGE_KEY), params.ceiling);
}
{% endmacro %}
