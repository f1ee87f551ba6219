{# A sorted beam of the nearest nodes so far, in workgroup memory. `shape` is a `BeamShape` of hnsw/beam.py.
   A kernel that `resumes` beams binds `states`. #}
{% macro declare(shape, resumes=true) %}
{% set slots = shape.capacity // shape.threads if shape.capacity > shape.threads else 1 %}
{% include "lib/broadcast.wgsl" %}
const CAPACITY = {{ shape.capacity }}u;

// An entry is (distance key, node << 1 | expanded).
var<workgroup> beam: array<vec2u, CAPACITY>;
var<workgroup> offered: array<u32, FAN>;
var<workgroup> entrants: array<vec2u, FAN>;
var<workgroup> offered_count: atomic<u32>;
var<workgroup> entrant_count: atomic<u32>;
var<workgroup> first_unexpanded: atomic<u32>;

// Scores up to FAN nodes and merges them in.
// Every thread calls this with a node, or NONE; the nodes differ. The beam keeps its best `width`, and
// the entry at `expanding` is marked as expanded. A barrier must come before and after.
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
        measure(slot, offered[slot % FAN]);
    }
    workgroupBarrier();

    var entrant = EMPTY;
    var entrant_place = NONE;
    if thread < count {
        entrant = vec2u(measured(thread), offered[thread % FAN] << 1u);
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

// Sets all of the beam's workgroup memory, which wgpu does not zero.
fn clear_beam(next: u32) {
    for (var place = thread; place < CAPACITY; place += THREADS) {
        beam[place] = EMPTY;
    }
    if thread == 0u {
        atomicStore(&offered_count, 0u);
        atomicStore(&first_unexpanded, next);
    }
}
{% if resumes %}

// The same, but the beam starts as the `saved` first entries of a walk's state.
fn open_beam(walk: u32, saved: u32, next: u32) {
    clear_beam(next);
    for (var place = thread; place < saved; place += THREADS) {
        beam[place] = states[state_start(walk) + HEADER + place];
    }
}
{% endif %}
{% endmacro %}
