// The steps of manifold/spectral.py, which refines a block of vectors with a value for each row of a graph.
// A thread takes one quad of a result, with no workgroup memory.
//
// A block's first column holds each row's degree, or 0 for a row outside the component. Sums over the block's vectors take
// that column as all ones, which is the Laplacian's first eigenvector.
{% import "graph/lib/edges.wgsl" as band %}
{% import "manifold/lib/tables.wgsl" as tables %}
{% include "lib/hash.wgsl" %}
{{ tables.declare("block", pages, quads) }}
{{ tables.declare("other", pages, quads) }}
const QUADS = {{ quads }}u;

fn with_first(values: vec4f, quad: u32, first: f32) -> vec4f {
    return vec4f(select(values.x, first, quad == 0u), values.yzw);
}

fn vectors_at(row: u32, quad: u32) -> vec4f {
    return with_first(load_block(row, quad), quad, 1.0);
}

{% if step == "start" %}
// Fills `other` with random vectors, which are zero outside the component. The first column of `block` is 1 inside it.
{{ band.declare_rows() }}

fn run(item: u32) {
    let number = item / QUADS;
    let quad = item % QUADS;
    let row = params.first_row + number;
    let stride = stride_of(number);
    var degree = 0.0;
    for (var at = starts[number]; at < starts[number + 1u]; at += stride) {
        degree += select(0.0, edges[at].weight, edges[at].weight >= params.least_weight);
    }
    let key = hashed(params.seed + row) + 4u * quad;
    let noise = vec4f(vec4u(hashed(key), hashed(key + 1u), hashed(key + 2u), hashed(key + 3u))) * 0x1p-31f - 1.0;
    store_other(row, quad, with_first(noise, quad, degree * f32(stride)) * load_block(row, 0u).x);
}

{% elif step == "multiply" %}
// Sets `other` to a weighted sum of itself, `block`, and the random-walk Laplacian of `block`.
{{ band.declare_rows() }}

fn run(item: u32) {
    let number = item / QUADS;
    let quad = item % QUADS;
    let row = params.first_row + number;
    let degree = load_block(row, 0u).x;
    var result = vec4f();
    if degree > 0.0 {
        let own = load_block(row, quad);
        let stride = stride_of(number);
        // Summing differences keeps the precision of a smooth vector's tiny Laplacian.
        var sum = vec4f();
        for (var at = starts[number]; at < starts[number + 1u]; at += stride) {
            if edges[at].weight >= params.least_weight {
                sum += edges[at].weight * (own - load_block(edges[at].column, quad));
            }
        }
        result = params.of_laplacian * f32(stride) / degree * sum + params.of_block * own + params.of_other * load_other(row, quad);
    }
    store_other(row, quad, with_first(result, quad, degree));
}

{% elif step == "products" %}
// Sums the products of the block's vectors with themselves and with `other`'s, weighted by degree, over each run of rows.
var<storage, read_write> partials: array<vec4f>;

fn run(item: u32) {
    let quad = item % QUADS;
    let column = item / QUADS % (4u * QUADS);
    let first = params.first_row + item / (4u * QUADS * QUADS) * params.run_rows;
    var with_block = vec4f();
    var with_other = vec4f();
    for (var row = first; row < min(first + params.run_rows, params.end_row); row++) {
        let weighted = load_block(row, 0u).x * vectors_at(row, column / 4u)[column % 4u];
        with_block += weighted * vectors_at(row, quad);
        with_other += weighted * load_other(row, quad);
    }
    partials[2u * item] = with_block;
    partials[2u * item + 1u] = with_other;
}

{% elif step == "rotate" %}
// Sets `other` to the block times a square matrix.
var<storage, read> rotation: array<vec4f>;

fn run(item: u32) {
    let row = params.first_row + item / QUADS;
    let quad = item % QUADS;
    let degree = load_block(row, 0u).x;
    var sum = vec4f();
    for (var column = 0u; column < 4u * QUADS; column++) {
        sum += vectors_at(row, column / 4u)[column % 4u] * rotation[column * QUADS + quad];
    }
    store_other(row, quad, select(vec4f(), with_first(sum, quad, degree), degree > 0.0));
}

{% endif %}
{{ band.entry_point(threads) }}
