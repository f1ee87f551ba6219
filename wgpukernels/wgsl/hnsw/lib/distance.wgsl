{# Distances from one query to nodes, with a team of lanes on each. `shape` is a `BeamShape` of hnsw/beam.py.
   The query is a node if `query_is_node`, and otherwise a row of the kernel's `queries`. #}
{% import "hnsw/lib/pages.wgsl" as paged %}
{% import "hnsw/lib/records.wgsl" as vectors %}
{% import "metrics/lib/formula.wgsl" as formulas %}

{% macro declare(formula, records, shape, query_is_node) %}
{% set lane_loads = -(-records.loads // shape.team) %}
{% set quads = range(records.encoding.per_word) %}
{% set exact = formula.form.parts > 1 %}
{% set in_registers = lane_loads * quads | length * formula.form.parts <= shape.unroll %}
{% set unroll = [lane_loads, shape.unroll] | min %}
{% set ragged = records.loads % (unroll * shape.team) != 0 %}
{% include "lib/row_stats.wgsl" %}
{{ formulas.library(formula) }}
{{ formulas.define(formula) }}
const THREADS = {{ shape.threads }}u;
const FAN = {{ shape.fan }}u;
const TEAM = {{ shape.team }}u;

// Four of the query's values.
alias Quad = {{ "Split" if exact else "vec4f" }};

var<workgroup> partials: array<f32, FAN * TEAM>;

var<private> thread: u32;
var<private> query: u32;
var<private> query_inverse_norm: f32;
// A short query stays in registers.
{% for j in range(unroll) if in_registers %}
{% for q in quads %}
var<private> query{{ j }}_{{ q }}: Quad;
{% endfor %}
{% endfor %}

fn query_quad(load: u32, quad: u32) -> Quad {
{% if exact and query_is_node %}
    return split(load_record(query, load));
{% elif exact %}
    let at = 4u * (query * LOADS + load);
    let parts = transpose(mat4x4f(queries[at], queries[at + 1u], queries[at + 2u], queries[at + 3u]));
    return Split(parts[0], parts[1], parts[2]);
{% elif query_is_node %}
    return quad_of(load_record(query, load), quad, scale_of(query)){{ " * query_inverse_norm" if records.normalized }};
{% else %}
    return queries[(query * LOADS + load) * LOAD_QUADS + quad];
{% endif %}
}

fn set_query(number: u32) {
    query = number;
{% if query_is_node %}
    query_inverse_norm = inverse_norm_of(number);
{% endif %}
{% for j in range(unroll) if in_registers %}
{% for q in quads %}
    query{{ j }}_{{ q }} = query_quad(min(thread % TEAM + {{ j * shape.team }}u, LOADS - 1u), {{ q }}u);
{% endfor %}
{% endfor %}
}

fn accumulate(sum: vec4f, mine: Quad, words: Load, quad: u32, scale: f32) -> vec4f {
    let a = {{ "vec4f()" if exact else "mine" }};
    let b = {{ "exact_difference(mine, split(words))" if exact else "quad_of(words, quad, scale)" }};
    return vec4f(
        add_term0(sum.x, a.x, b.x, 0.0),
        add_term0(sum.y, a.y, b.y, 0.0),
        add_term0(sum.z, a.z, b.z, 0.0),
        add_term0(sum.w, a.w, b.w, 0.0),
    );
}

// Leaves this lane's share of a distance in `slot`. All loads come before any arithmetic, so that they overlap.
fn measure(slot: u32, node: u32) {
    let start = record_start(node);
    let scale = scale_of(node);
    let inverse_norm = inverse_norm_of(node);
    var sum = vec4f();
{% if unroll == lane_loads %}
    {
        let first = thread % TEAM;
{% else %}
    for (var first = thread % TEAM; first < LOADS; first += {{ unroll }}u * TEAM) {
{% endif %}
{% for j in range(unroll) %}
        let at{{ j }} = {{ ("min(first + %du, LOADS - 1u)" if ragged else "first + %du") % (j * shape.team) }};
        var words{{ j }} = NO_LOAD;
{% endfor %}
{% call(page) paged.holding("records", records.pages, "node") %}
{% for j in range(unroll) %}
        words{{ j }} = {{ vectors.load(records, page, "start", "at%d" % j) }};
{% endfor %}
{% endcall %}
{% for j in range(unroll) %}
{% for q in quads %}
{% set mine = ("query%d_%d" if in_registers else "query_quad(at%d, %du)") % (j, q) %}
{% set term = "accumulate(sum, %s, words%d, %du, scale)" % (mine, j, q) %}
        sum = {{ "select(sum, %s, first + %du < LOADS)" % (term, j * shape.team) if ragged else term }};
{% endfor %}
{% endfor %}
    }
    partials[slot % FAN * TEAM + thread % TEAM] = ((sum.x + sum.y) + (sum.z + sum.w)) * inverse_norm;
}

fn four_partials(at: u32) -> vec4f {
    return vec4f(partials[at], partials[at + 1u], partials[at + 2u], partials[at + 3u]);
}

// After a barrier, gives the key of the distance that a team left in `slot`.
fn measured(slot: u32) -> u32 {
    var shares = vec4f();
{% for j in range(0, shape.team, 4) %}
    shares += four_partials(slot % FAN * TEAM + {{ j }}u);
{% endfor %}
    let sum = (shares.x + shares.y) + (shares.z + shares.w);
    return key_of(bitcast<u32>(finish(sum, 0.0, 0u, 0u)));
}
{% endmacro %}
