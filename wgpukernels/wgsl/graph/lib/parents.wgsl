{# A forest with a tree for each component. A node's parent is never after it, so a tree's root is its first node.
   It holds how far back each parent is, so that memory full of zeros is a tree for each node. #}
{% import "lib/pages.wgsl" as paged %}

{% macro declare(pages) %}
{{ paged.bind("steps_back", pages, "read_write", "atomic<u32>") }}
fn parent_of(node: u32) -> u32 {
    var steps = 0u;
{% call(page) paged.holding("steps_back", pages, "node") %}
    steps = atomicLoad(&{{ page }}[{{ paged.row(pages, "node") }}]);
{% endcall %}
    return node - steps;
}

// The node keeps the earliest parent that it is offered, whatever the order of the offers.
fn offer_parent(node: u32, parent: u32) {
{% call(page) paged.holding("steps_back", pages, "node") %}
    atomicMax(&{{ page }}[{{ paged.row(pages, "node") }}], node - parent);
{% endcall %}
}
{% endmacro %}
