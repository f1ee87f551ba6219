{# Distances from one query to nodes, with a team of lanes on each. `shape` is a `BeamShape` of hnsw/beam.py.
   The query is a node if `query_is_node`, and otherwise a row of the kernel's `queries`. #}
{% import "lib/encoding.wgsl" as coding %}
{% import "lib/loops.wgsl" as loops %}
{% import "lib/pages.wgsl" as paged %}
{% import "hnsw/lib/records.wgsl" as vectors %}
{% import "metrics/lib/formula.wgsl" as formulas %}

{# Adds the terms of one quad of load number `j`, if any test `inside` holds. #}
{% macro add(mine, j, quad, inside) -%}
{% set term = "accumulate(sum, %s, words%d, at%d, %s)" % (mine, j, j, quad) %}
sum = {{ "select(sum, %s, %s)" % (term, inside) if inside else term }};
{%- endmacro %}

{% macro declare(formula, records, shape, query_is_node) %}
{% set lane_loads = -(-records.loads // shape.team) %}
{% set quads = range(records.load_quads) %}
{% set exact = formula.form.parts > 1 %}
{% set in_registers = lane_loads * quads | length * formula.form.parts <= shape.unroll %}
{% set unroll = [lane_loads, shape.unroll] | min %}
{% set ragged = records.loads % (unroll * shape.team) != 0 %}
{% include "lib/row_stats.wgsl" %}
{{ formulas.library(formula) }}
{% set estimates, Sums = formula.form.has_trailer, "vec4<%s>" % formula.sum_type %}
{{ formulas.define(formula._replace(conclude="{}")) }}
const THREADS = {{ shape.threads }}u;
const FAN = {{ shape.fan }}u;
const TEAM = {{ shape.team }}u;
const QUERY_QUADS = LOADS * LOAD_QUADS + {{ records.encoding.trailer_words // 4 }}u;

// Four of the query's words.
alias Quad = {{ "Split" if exact else "vec4<%s>" % formula.form.word_type }};

var<workgroup> partials: array<{{ "u32" if formula.more_sums else "f32" }}, FAN * TEAM>;

var<private> thread: u32;
var<private> query: u32;
var<private> query_inverse_norm: f32;
var<private> query_trailer: {{ records.encoding.trailer_type }};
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
    return quad_of(load_record(query, load), load, quad){{ " * query_inverse_norm" if records.normalized }};
{% else %}
    return queries[query * QUERY_QUADS + load * LOAD_QUADS + quad];
{% endif %}
}

{% if estimates %}
fn load_trailer(node: u32) -> {{ records.encoding.trailer_type }} {
    let head = trailer_quad(node, 0u);
    return {{ coding.trailer(records.encoding, "head", "trailer_quad(node, 1u)") }};
}

{% endif %}
fn set_query(number: u32) {
    query = number;
{% if query_is_node %}
    query_inverse_norm = inverse_norm_of(number);
{% endif %}
{% if estimates and query_is_node %}
    query_trailer = load_trailer(number);
{% elif estimates %}
    let at = number * QUERY_QUADS + LOADS * LOAD_QUADS;
    query_trailer = {{ coding.trailer(records.encoding, "queries[at]", "queries[at + 1u]") }};
{% endif %}
{% for j in range(unroll) if in_registers %}
{% for q in quads %}
    query{{ j }}_{{ q }} = query_quad(min(thread % TEAM + {{ j * shape.team }}u, LOADS - 1u), {{ q }}u);
{% endfor %}
{% endfor %}
}

// A second sum is a count, like the first, and takes the high half of the same word.
fn accumulate(sum: {{ Sums }}, mine: Quad, words: Load, load: u32, quad: u32) -> {{ Sums }} {
    let a = {{ "vec4f()" if exact else "mine" }};
{% set theirs = "split(words)" if records.encoding.is_wide else "Split(quad_of(words, load, quad), vec4f(), vec4f())" %}
    let b = {{ "exact_difference(mine, %s)" % theirs if exact else "quad_of(words, load, quad)" }};
    return vec4(
{% for i in "xyzw" %}
        add_term0(sum.{{ i }}, a.{{ i }}, b.{{ i }}, 0.0){{ " + (add_term1(0u, a.%s, b.%s, 0.0) << 16u)" % (i, i) if formula.more_sums }},
{% endfor %}
    );
}

// Leaves this lane's share of a distance in `slot`. All loads come before any arithmetic, so that they overlap.
fn measure(slot: u32, node: u32) {
    let start = record_start(node);
{% if estimates %}
    let trailer = load_trailer(node);
{% endif %}
    let inverse_norm = inverse_norm_of(node);
    var sum = {{ Sums }}();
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
{% set inside = "first + %du < LOADS" % (j * shape.team) if ragged else "" %}
{% for q in quads if in_registers %}
        {{ add("query%d_%d" % (j, q), j, "%du" % q, inside) }}
{% else %}
{% call loops.repeat("quad", records.load_quads, shape.unrolled or not estimates) %}
        {{ add("query_quad(at%d, quad)" % j, j, "quad", inside) }}
{% endcall %}
{% endfor %}
{% endfor %}
    }
    let share = (sum.x + sum.y) + (sum.z + sum.w);
{% if estimates %}
    // An estimate is linear in the sum, so each lane can finish its share while it has the trailer.
    let none = finish(0, 0.0, query_trailer, trailer);
    let partial = finish(share, 0.0, query_trailer, trailer) - select(none, 0.0, thread % TEAM == 0u);
{% else %}
    let partial = {{ "share" if formula.more_sums else "f32(share) * inverse_norm" }};
{% endif %}
    partials[slot % FAN * TEAM + thread % TEAM] = partial;
}

fn four_partials(at: u32) -> vec4<{{ "u32" if formula.more_sums else "f32" }}> {
    return vec4(partials[at], partials[at + 1u], partials[at + 2u], partials[at + 3u]);
}

// After a barrier, gives the key of the distance that a team left in `slot`.
fn measured(slot: u32) -> u32 {
{% if formula.more_sums %}
    var counts = vec2u();
{% for j in range(0, shape.team, 4) %}
    let shares{{ j }} = four_partials(slot % FAN * TEAM + {{ j }}u);
    counts += vec2u(dot(shares{{ j }} & vec4u(0xffffu), vec4u(1u)), dot(shares{{ j }} >> vec4u(16u), vec4u(1u)));
{% endfor %}
    let finished = finish(counts.x, counts.y, 0.0, 0u, 0u);
{% else %}
    var shares = vec4f();
{% for j in range(0, shape.team, 4) %}
    shares += four_partials(slot % FAN * TEAM + {{ j }}u);
{% endfor %}
    let sum = (shares.x + shares.y) + (shares.z + shares.w);
    let finished = {{ "sum" if estimates else "finish(%s(sum), 0.0, 0u, 0u)" % formula.sum_type }};
{% endif %}
    return key_of(bitcast<u32>({{ formula.conclude.format("finished") }}));
}
{% endmacro %}
