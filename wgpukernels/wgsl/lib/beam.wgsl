// A sorted beam of the nearest nodes so far, in workgroup memory. `offer` scores up to {{ shape.fan }} nodes, a
// team of {{ shape.team }} lanes on each, and merges them in. The including kernel binds `states` and `params`.

{% set slots = shape.capacity // shape.threads if shape.capacity > shape.threads else 1 %}
{% set lane_quads = -(-quads // shape.team) %}
{% set in_registers = lane_quads <= shape.unroll %}
{% set unroll = lane_quads if in_registers else shape.unroll %}
const THREADS = {{ shape.threads }}u;
const FAN = {{ shape.fan }}u;
const TEAM = {{ shape.team }}u;
const CAPACITY = {{ shape.capacity }}u;
const QUADS = {{ quads }}u;  // vec4s in a vector; a node's links follow them in its record
const RECORD = {{ record_quads }}u;
const PAGE_NODES = {{ page_nodes }}u;

@group(0) @binding(0) var<storage, read> queries: array<vec4f>;
{% for page in range(pages) %}
@group(0) @binding({{ page + 1 }}) var<storage, read> records{{ page }}: array<vec4u>;
{% endfor %}

var<workgroup> beam: array<vec2u, CAPACITY>;
var<workgroup> offered: array<u32, FAN>;
var<workgroup> partials: array<f32, {{ shape.fan * shape.team }}>;
var<workgroup> entrants: array<vec2u, FAN>;
var<workgroup> offered_count: atomic<u32>;
var<workgroup> entrant_count: atomic<u32>;
var<workgroup> first_unexpanded: atomic<u32>;
var<workgroup> header: vec4u;

var<private> thread: u32;
var<private> query: u32;
{% if in_registers %}
{% for j in range(unroll) %}
var<private> query{{ j }}: vec4f;
{% endfor %}
{% endif %}

{# Runs the caller's statements, given the name of the binding that holds `node`. #}
{% macro in_page() %}
{% if pages == 1 %}
{{ caller("records0") -}}
{% else %}
    switch node / PAGE_NODES {
{% for page in range(pages) %}
        {{ "default" if loop.last else "case %du" % page }} {
{{ caller("records%d" % page) -}}
        }
{% endfor %}
    }
{% endif %}
{% endmacro %}
fn record_start(node: u32) -> u32 {
    return {{ "node" if pages == 1 else "node % PAGE_NODES" }} * RECORD;
}

fn base_link(node: u32, slot: u32) -> u32 {
    let at = record_start(node) + QUADS + slot / 4u;
    var link = NONE;
{% call(records) in_page() %}
    link = {{ records }}[at][slot % 4u];
{% endcall %}
    return link;
}

fn accumulate(sum: vec4f, a: vec4f, b: vec4f) -> vec4f {
    return {{ metric.accumulate }};
}

// One lane's share of a distance. All loads come before any arithmetic, so that they overlap.
fn partial_distance(node: u32) -> f32 {
    let start = record_start(node);
    var sum = vec4f();
{% if in_registers %}
    {
        let first = thread % TEAM;
{% else %}
    for (var first = thread % TEAM; first < QUADS; first += {{ unroll }}u * TEAM) {
{% endif %}
{% set ragged = quads % (unroll * shape.team) != 0 %}
{% for j in range(unroll) %}
        let at{{ j }} = {{ ("min(first + %du, QUADS - 1u)" if ragged else "first + %du") % (j * shape.team) }};
        var value{{ j }} = vec4u();
{% endfor %}
{% call(records) in_page() %}
{% for j in range(unroll) %}
        value{{ j }} = {{ records }}[start + at{{ j }}];
{% endfor %}
{% endcall %}
{% for j in range(unroll) %}
{% set mine = "query%d" % j if in_registers else "queries[query * QUADS + at%d]" % j %}
{% set term = "accumulate(sum, %s, bitcast<vec4f>(value%d))" % (mine, j) %}
        sum = {{ "select(sum, %s, first + %du < QUADS)" % (term, j * shape.team) if ragged else term }};
{% endfor %}
    }
    return (sum.x + sum.y) + (sum.z + sum.w);
}

fn four_partials(at: u32) -> vec4f {
    return vec4f(partials[at], partials[at + 1u], partials[at + 2u], partials[at + 3u]);
}

// Every thread calls this with a node, or NONE; the nodes differ. The beam keeps its best `width`, and
// the entry at `expanding` is marked as expanded.
fn offer(node: u32, width: u32, expanding: u32) {
    if node != NONE {
        offered[atomicAdd(&offered_count, 1u) % FAN] = node;
    }
    workgroupBarrier();

    let count = atomicLoad(&offered_count);
    if thread == 0u {
        atomicStore(&entrant_count, 0u);
        atomicStore(&first_unexpanded, NONE);
    }
    for (var slot = thread / TEAM; slot < count; slot += THREADS / TEAM) {
        partials[slot % FAN * TEAM + thread % TEAM] = partial_distance(offered[slot % FAN]);
    }
    workgroupBarrier();

    var entrant = EMPTY;
    var entrant_place = NONE;
    if thread < count {
        var shares = vec4f();
{% for j in range(0, shape.team, 4) %}
        shares += four_partials(thread % FAN * TEAM + {{ j }}u);
{% endfor %}
        let sum = (shares.x + shares.y) + (shares.z + shares.w);
        entrant = vec2u(key_of(bitcast<u32>({{ metric.finish }})), offered[thread] << 1u);
        if precedes(entrant, beam[width - 1u]) {
            // Places past `width` are empty, so the search can cover the whole capacity.
            var place = 0u;
{% for bit in range((shape.capacity - 1).bit_length()) | reverse %}
            place += select(0u, {{ 2 ** bit }}u, precedes(beam[place + {{ 2 ** bit - 1 }}u], entrant));
{% endfor %}
            // A node that is offered again scores the same bits, so it lands on its own entry.
            if (beam[place].y | 1u) != (entrant.y | 1u) {
                entrant_place = place;
                entrants[atomicAdd(&entrant_count, 1u) % FAN] = entrant;
            }
        }
    }
{% for s in range(slots) %}
    var place{{ s }} = thread + {{ s }}u * THREADS;
    var entry{{ s }} = beam[place{{ s }} % CAPACITY];
    entry{{ s }}.y |= u32(place{{ s }} == expanding);
{% endfor %}
    workgroupBarrier();

    // Each entry moves down by the number of entrants ahead of it.
    let arrived = atomicLoad(&entrant_count);
    var entrant_rank = 0u;
    for (var i = 0u; i < arrived; i++) {
        let other = entrants[i % FAN];
        entrant_rank += u32(precedes(other, entrant));
{% for s in range(slots) %}
        place{{ s }} += u32(precedes(other, entry{{ s }}));
{% endfor %}
    }
    var unexpanded = NONE;
    if entrant_place != NONE && entrant_place + entrant_rank < width {
        unexpanded = entrant_place + entrant_rank;
        beam[unexpanded] = entrant;
    }
{% for s in range(slots) %}
    if place{{ s }} < width {
        beam[place{{ s }}] = entry{{ s }};
        unexpanded = min(unexpanded, select(NONE, place{{ s }}, (entry{{ s }}.y & 1u) == 0u));
    }
{% endfor %}
    if unexpanded != NONE {
        atomicMin(&first_unexpanded, unexpanded);
    }
    if thread == 0u {
        atomicStore(&offered_count, 0u);
    }
}

// Gives the saved (status, position, next place), or `fresh` in a first dispatch.
fn load_header(fresh: vec4u) -> vec4u {
    if thread == 0u {
        header = fresh;
        if params.resume == 1u {
            header = vec4u(states[state_start(query)], states[state_start(query) + 1u]);
        }
    }
    return workgroupUniformLoad(&header);
}

// Sets all of the beam's workgroup memory, which wgpu does not zero.
fn open_beam(resume: bool, next: u32) {
    for (var place = thread; place < CAPACITY; place += THREADS) {
        beam[place] = EMPTY;
        if resume && place < params.beam {
            beam[place] = states[state_start(query) + HEADER + place];
        }
    }
    if thread == 0u {
        atomicStore(&offered_count, 0u);
        atomicStore(&first_unexpanded, next);
    }
{% if in_registers %}
{% for j in range(unroll) %}
    query{{ j }} = queries[query * QUADS + min(thread % TEAM + {{ j * shape.team }}u, QUADS - 1u)];
{% endfor %}
{% endif %}
}

fn save_beam(status: u32, position: u32, next: u32) {
    workgroupBarrier();
    if thread == 0u {
        states[state_start(query)] = vec2u(status, position);
        states[state_start(query) + 1u] = vec2u(next, 0u);
    }
    for (var place = thread; place < params.beam; place += THREADS) {
        states[state_start(query) + HEADER + place] = beam[place];
    }
}

