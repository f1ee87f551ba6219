// Prepares rows for a formula, and lays them out for the kernel that reads them.
//
// A workgroup takes 32 rows, with 8 lanes on each, and 1 KiB of workgroup memory. The form's file defines
// `pack_row`, which sweeps the row as often as it needs, writes its words and gives its stats.
{% import "lib/chunk.wgsl" as chunk %}
{% include "lib/float.wgsl" %}
{% include "lib/row_stats.wgsl" %}
{% include "tiles/lib/row_team.wgsl" %}
{% if form.in_halves %}
{% include "tiles/lib/halves.wgsl" %}
{% endif %}
{% include "tiles/lib/forms/" ~ form.part %}
{{ chunk.declare(format) }}
var<storage, read_write> packed: array<u32>;
var<storage, read_write> stats: array<{{ form.stats_type }}>;

alias Stats = {{ form.stats_type }};

const FORM_PER_WORD = {{ form.per_word }}u;
const PARTS = {{ form.parts }}u;
const VALUE_WORDS = {{ form.value_words }}u;
const WEIGHTED = {{ weighted | lower }};
{% if weighted %}
var<storage, read> weights: array<vec2f>;
{% endif %}

// A feature's factor and weight: see metrics/weighting.py.
fn weighting_of(feature: u32) -> vec2f {
    return {{ "weights[feature]" if weighted else "vec2f(1.0)" }};
}

// The words of a row that are in the order of its features.
fn feature_words() -> u32 {
    return params.depth{{ " / 3u * 2u" if form.in_halves }};
}

// Writes one step of a row whose norm is 1.
fn write_normalized(first: u32, bits: vec4u) {
{% if form.in_halves %}
    write_halves(first, bitcast<vec4f>(bits) * MOST_STEPS, best_weight());
{% else %}
    write_step(first, bits);
{% endif %}
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) index: u32) {
    let group = group_number(id);
    if group >= params.groups {
        return;
    }
    let row = join_team(group, index);
    let found = pack_row();
    if is_written && lane == 0u {
        stats[row] = found;
    }
}
