// Weakens the edges between rows of different classes, as supervised UMAP does. A thread takes one edge, with no workgroup
// memory. The first step scales each weight, and notes each row's heaviest. The second brings that back up to 1 from both
// ends of an edge, and takes the fuzzy union of the two.
{% import "graph/lib/edges.wgsl" as band %}
{% import "lib/pages.wgsl" as paged %}
{{ band.declare("read_write") }}
// Each row's class, or UNKNOWN, and then the bits of its heaviest weight.
{{ paged.bind("classes", pages, "read_write", "array<atomic<u32>, 2>") }}
const UNKNOWN = 0xffffffffu;

fn read_field(row: u32, field: u32) -> u32 {
    var word = 0u;
{% call(page) paged.holding("classes", pages, "row") %}
    word = atomicLoad(&{{ page }}[{{ paged.row(pages, "row") }}][field]);
{% endcall %}
    return word;
}

fn run(number: u32) {
    let edge = edges[number];
{% if step == "weaken" %}
    let ends = vec2u(read_field(edge.row, 0u), read_field(edge.column, 0u));
    let weight = edge.weight * select(select(params.different, 1.0, ends.x == ends.y), params.unknown, any(ends == vec2u(UNKNOWN)));
    edges[number].weight = weight;
{% call(page) paged.holding("classes", pages, "edge.row") %}
    atomicMax(&{{ page }}[{{ paged.row(pages, "edge.row") }}][1], bitcast<u32>(weight));
{% endcall %}
{% else %}
    let heaviest = bitcast<vec2f>(vec2u(read_field(edge.row, 1u), read_field(edge.column, 1u)));
    let shares = min(edge.weight / max(heaviest, vec2f(0x1p-126f)), vec2f(1.0));
    edges[number].weight = shares.x + shares.y - shares.x * shares.y;
{% endif %}
}

{{ band.entry_point(threads) }}
