// One pass of UMAP's layout. A thread moves one row, with no workgroup memory: towards each neighbour whose edge is due,
// and after each away from some random rows.
//
// It reads the other rows' `places` from before the pass, so no thread waits for or races with another, and a map repeats
// bit for bit. If the rows are `new`, those are the places of a fitted map, and never change.
{% import "graph/lib/edges.wgsl" as band %}
{% import "manifold/lib/tables.wgsl" as tables %}
{% import "lib/loops.wgsl" as loops %}
{% include "lib/hash.wgsl" %}
{{ band.declare_rows() }}
{{ tables.declare("places", pages, quads) }}
{{ tables.declare("moved", moved_pages, quads) }}
{% set each = range(quads) %}

const LONGEST_STEP = vec4f(4.0);

{% for q in each %}
var<private> own{{ q }}: vec4f;
{% endfor %}

// The similarity of two places is 1 / (1 + a s^b), where s is their squared distance. This follows the gradient of its
// logarithm if the other row `attracts`, and otherwise that of the logarithm of its complement.
fn step_from(other: u32, attracts: bool, rate: f32) {
    var square = 0.0;
{% for q in each %}
    let offset{{ q }} = own{{ q }} - load_places(other, {{ q }}u);
    square += dot(offset{{ q }}, offset{{ q }});
{% endfor %}
    square = max(square, 0x1p-60f);
    let odds = params.a * pow(square, params.b);
    let factor = 2.0 * params.b / (1.0 + odds) * select(params.repulsion / (0.001 + square), -odds / square, attracts);
{% for q in each %}
    own{{ q }} += rate * clamp(factor * offset{{ q }}, -LONGEST_STEP, LONGEST_STEP);
{% endfor %}
}

fn run(number: u32) {
    let row = params.first_row + number;
    let first = starts[number];
{% if new %}
    // A new row starts at the weighted mean of its neighbours. Its draws depend on those, and not on its place in the call.
    let key = hashed(params.seed + edges[first].column);
    var total = 0.0;
    for (var at = first; params.epoch == 0u && at < starts[number + 1u]; at++) {
        let weight = edges[at].weight + 0x1p-60f;
        total += weight;
{% for q in each %}
        own{{ q }} += weight * load_places(edges[at].column, {{ q }}u);
{% endfor %}
    }
{% for q in each %}
    own{{ q }} = select(load_moved(row, {{ q }}u), own{{ q }} / max(total, 0x1p-60f), params.epoch == 0u);
{% endfor %}
{% else %}
    let key = hashed(params.seed + row);
{% for q in each %}
    own{{ q }} = load_places(row, {{ q }}u);
{% endfor %}
{% endif %}
    let length = starts[number + 1u] - first;
    let stride = stride_of(number);
    var draw = hashed(key + params.pass_number);
    // A row ends up nearest to the neighbours that it reads last. Starting at a random edge keeps a map from drifting towards
    // its later rows.
    let shift = draw % length;
    for (var turn = 0u; turn < length; turn += stride) {
        let at = first + turn + shift - select(0u, length, turn + shift >= length);
        // An edge is due in a share of the epochs that equals its weight.
        let weight = edges[at].weight;
        if floor(f32(params.epoch + 1u) * weight) == floor(f32(params.epoch) * weight) {
            continue;
        }
        step_from(edges[at].column, true, params.rate);
{% call loops.repeat("sample", negative_samples, unrolled) %}
        draw = hashed(draw + turn + 1u);
        step_from(draw % params.count, false, {{ "params.push_rate" if new else "select(params.push_rate, 0.0, draw % params.count == row)" }});
{% endcall %}
    }
{% for q in each %}
    store_moved(row, {{ q }}u, own{{ q }});
{% endfor %}
}

{{ band.entry_point(threads) }}
