{# The streaming loop: distances from a few queries to rows that are read once, where they lie. A pair's
   distance has the same bits whatever else is in the call, so every distance that a search returns comes from it.

   `shape` is a `StreamShape` of tiles/streaming.py. A workgroup takes `shape.queries` queries and `shape.slots`
   rows. The kernel defines:
     row_at(slot)                        the row in one of the workgroup's slots
     emit(query, slot, distance, stats)  what is done with one distance
   If it `may_skip`, it also defines `skips(query, first_slot, thread)`, which is true for a whole workgroup that has no work. #}
{% import "lib/chunk.wgsl" as chunk %}
{% import "metrics/lib/formula.wgsl" as formulas %}
{% import "tiles/lib/stream/attempt.wgsl" as attempt %}
{% import "tiles/lib/stream/team.wgsl" as team %}

{% macro entry_point(formula, format, shape, may_skip=false) %}
{% set may_retry = formula.rescue or formula.rescales_in_place %}
{% include "lib/float.wgsl" %}
{% include "lib/row_stats.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "tiles/lib/stream/" ~ (formula.in_place_part or "prepared_rows.wgsl") %}
{{ chunk.declare(format, shape.aligned) }}
{{ team.declare(shape, formula.sums | length) }}
{{ formulas.library(formula.rescue or formula) }}
{{ formulas.define_needs_rescue(formula.rescue) }}
var<storage, read> queries: array<vec4<{{ formula.form.word_type }}>>;
var<storage, read> query_stats: array<{{ formula.form.stats_type }}>;

struct Scanned {
    sum: f32,
    stats: {{ formula.form.stats_type }},
    needs_rescaling: bool,
}

const HAS_RESCUE = {{ "true" if formula.rescue else "false" }};

var<workgroup> retry: atomic<u32>;

var<private> first_query: u32;
var<private> first_slot: u32;
// Of the thread's four rows.
var<private> starts: vec4u;

// A query past the end is the last one again, so that loads need no test.
fn prepared_query(number: u32) -> u32 {
    return params.first_prepared + min(first_query + number, params.end_row - 1u);
}

{{ attempt.define("first_", formula, shape, retrying=false) }}
{% if may_retry %}
{{ attempt.define("second_", formula.rescue or formula, shape, retrying=true) }}
{% endif %}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) index: u32) {
    let group = group_number(id);
    if group >= params.groups {
        return;
    }
{% if may_skip %}
    if skips(params.first_row + group % params.query_tiles * QUERIES, group / params.query_tiles * SLOTS, index) {
        return;
    }
{% endif %}
    thread = index;
    // Workgroups that read the same rows run together, and find them in the cache.
    first_query = params.first_row + group % params.query_tiles * QUERIES;
    first_slot = group / params.query_tiles * SLOTS;
    if thread == 0u {
        atomicStore(&retry, 0u);
    }
    let slots = own_slots();
    starts = vec4u(source_start(row_at(slots.x)), source_start(row_at(slots.y)), source_start(row_at(slots.z)), source_start(row_at(slots.w)));
    let out_of_range = first_attempt(NONE);
{% if may_retry %}
    if out_of_range != 0u {
        atomicStore(&retry, 1u);
    }
    if workgroupUniformLoad(&retry) == 1u {
        _ = second_attempt(out_of_range);
    }
{% endif %}
}
{% endmacro %}
