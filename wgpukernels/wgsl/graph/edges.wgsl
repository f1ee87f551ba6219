// The steps that graph/weighted.py runs on a band of a graph. A thread takes one edge, with no workgroup memory.
{% import "graph/lib/edges.wgsl" as band %}
{{ band.declare("read_write" if step == "unite" else "read") }}

{% if step == "collect" %}
// Adds the edge and its reverse to another band, if their rows are there. Sorting that band then hides the order.
var<storage, read_write> collected: array<Edge>;
var<storage, read_write> filled: array<atomic<u32>>;

fn collect(edge: Edge) {
    if edge.row - params.first_collected < params.collected_rows {
        collected[atomicAdd(&filled[0], 1u)] = edge;
    }
}

fn run(number: u32) {
    let edge = edges[number];
    collect(edge);
    collect(Edge(edge.column, edge.row, edge.weight));
}

{% elif step == "unite" %}
// Edges between the same rows are side by side. The first takes the weight for both, and the second is left with 0.
// That is their fuzzy union if `params.union_share` is 1, and their intersection if it is 0.
fn repeats(number: u32) -> bool {
    return number > 0u && number < params.items && edges[number].row == edges[number - 1u].row && edges[number].column == edges[number - 1u].column;
}

fn run(number: u32) {
    if repeats(number) {
        return;
    }
    let first = edges[number].weight;
    var second = 0.0;
    if repeats(number + 1u) {
        second = edges[number + 1u].weight;
        edges[number + 1u].weight = 0.0;
    }
    let both = first * second;
    edges[number].weight = params.union_share * (first + second - both) + (1.0 - params.union_share) * both;
}

{% elif step == "link" %}
// Writes the edge's two rows for graph/hook.wgsl. A light edge becomes a loop, which links nothing.
var<storage, read_write> pairs: array<vec2u>;

fn run(number: u32) {
    let edge = edges[number];
    pairs[number] = vec2u(edge.row, select(edge.row, edge.column, edge.weight >= params.least_weight));
}

{% endif %}
{{ band.entry_point(threads) }}
