{# The register-tiled loop over two packed operands, `left` and `right`.

   A kernel places `declarations()` at module scope and `run()` in its entry point, where `thread`,
   `tile_row` and `tile_column` must be defined. Afterwards `own_columns()` and `each_row()` visit the thread's results.

   The operands are panels from pack.wgsl. A kernel with another layout sets `loads_itself`, defines
   `steps`, `load_left` and `load_right`, and visits its results with `each_quad()`.

   Everything within a step is unrolled here, because wgpu adds a counter to every loop. Steps
   alternate between two stages of workgroup memory, so each needs one barrier. A feature's operands are read
   while the feature before it is summed, which hides that barrier too. #}

{% set steps = "steps" if loads_itself is defined else "params.steps" %}
{% set more = range(1, metric.terms | length) %}
{% set threads = tile.down * tile.across %}
{% set row_quads = tile.height // 4 // tile.down %}
{% set column_quads = tile.width // 4 // tile.across %}
{% set cells = range(4 * row_quads * column_quads) %}
{% set operands = (("left", tile.height // 4, "tile_row"), ("right", tile.width // 4, "tile_column")) %}

{% macro declarations() %}
{% include "lib/metric_math.wgsl" %}
alias Sum = {{ metric.total }};
const DOWN = {{ tile.down }}u;
const ACROSS = {{ tile.across }}u;
const HEIGHT = {{ tile.height }}u;
const WIDTH = {{ tile.width }}u;

{% for name, quads, _ in operands %}
var<workgroup> {{ name }}_stages: array<vec4<{{ metric.word }}>, {{ 2 * tile.step * quads }}>;
{% endfor %}

// Tiles run down a strip of this many tile rows before moving right, so operands stay in cache.
const STRIP = 64u;

// A workgroup's tile row and tile column.
fn tile_of(group: u32) -> vec2u {
    let strip = group / (STRIP * params.tile_columns);
    let in_strip = group % (STRIP * params.tile_columns);
    let strip_rows = min(STRIP, params.tile_rows - strip * STRIP);
    return vec2u(strip * STRIP + in_strip % strip_rows, in_strip / strip_rows);
}

{% for term in metric.terms %}
{% set n = loop.index0 %}
fn accumulate{{ n }}(sum: Sum, a: {{ metric.word }}, b: {{ metric.word }}, peak: f32) -> Sum {
    return {{ term }};
}

fn accumulate_four{{ n }}(sum: vec4<Sum>, a: {{ metric.word }}, b: vec4<{{ metric.word }}>, peak: vec4f) -> vec4<Sum> {
    return vec4(
{% for i in "xyzw" %}
        accumulate{{ n }}(sum.{{ i }}, a, b.{{ i }}, peak.{{ i }}),
{% endfor %}
    );
}

{% endfor %}
{% set note = note_type | default("u32") %}
fn finish(sum: Sum, {% for n in more %}sum{{ n }}: f32, {% endfor %}peak: f32, row_note: {{ note }}, column_note: {{ note }}) -> f32 {
    return {{ metric.finish }};
}
{% endmacro %}

{# Calls back with the number of each vec4 accumulator, and the operands from set `held` that feed it. #}
{% macro each_accumulator(held) %}
{% for r in range(4 * row_quads) %}
{% for c in range(column_quads) %}
{{ caller(r * column_quads + c, "a%s%d.%s" % (held, r // 4, "xyzw"[r % 4]), "b%s%d" % (held, c)) -}}
{% endfor %}
{% endfor %}
{% endmacro %}

{% macro read_operands(held, stage, feature, declare="") %}
{% for q in range(row_quads) %}
        {{ declare }}a{{ held }}{{ q }} = left_stages[{{ stage }} * {{ tile.step * tile.height // 4 }}u + down + {{ feature * tile.height // 4 + q * tile.down }}u];
{% endfor %}
{% for q in range(column_quads) %}
        {{ declare }}b{{ held }}{{ q }} = right_stages[{{ stage }} * {{ tile.step * tile.width // 4 }}u + across + {{ feature * tile.width // 4 + q * tile.across }}u];
{% endfor %}
{% endmacro %}

{# Calls back for each vec4 that a thread moves in a step: its operand, its register and its place. #}
{% macro each_move() %}
{% for name, quads, panel in operands %}
{% set size = tile.step * quads %}
{% for first in range(0, size, threads) %}
{% set place = "%du + thread" % first if size >= threads else "thread %% %du" % size %}
{{ caller(name, "%s_next%d" % (name, loop.index0), place, size, panel) -}}
{% endfor %}
{% endfor %}
{% endmacro %}

{% macro fetch(step) %}
{% call(name, register, place, size, panel) each_move() %}
{% if loads_itself is defined %}
        let {{ register }} = load_{{ name }}({{ panel }}, {{ step }}, {{ place }});
{% else %}
        let {{ register }} = {{ name }}[({{ panel }} * params.steps + {{ step }}) * {{ size }}u + {{ place }}];
{% endif %}
{% endcall %}
{% endmacro %}

{% macro stash(stage) %}
{% call(name, register, place, size, panel) each_move() %}
        {% if size < threads %}if thread < {{ size }}u {% endif %}{ {{ name }}_stages[{{ stage }} * {{ size }}u + {{ place }}] = {{ register }}; }
{% endcall %}
        workgroupBarrier();
{% endmacro %}

{# One pass over the depth, summed in `blocks` parts.
   `caller` gives the statement for one accumulator and one feature. #}
{% macro sweep(blocks) %}
{% set statement = caller %}
    {
    {
{{ fetch("0u") }}{{ stash("0u") }}
    }
{{ read_operands("_even", "0u", 0, "var ") }}{{ read_operands("_odd", "0u", 1, "var ") }}
{% if blocks > 1 %}
    let block_steps = (params.steps + {{ blocks * tile.unroll - 1 }}u) / {{ blocks * tile.unroll }}u * {{ tile.unroll }}u;
    for (var block = 0u; block < params.steps; block += block_steps) {
    if block > 0u {
        // Multiplying by one frees the sums from the aligned registers that a vector store needs.
{% for cell in cells %}
        banked[bank + {{ cell }}u] {{ "=" if blocks == 2 else "+=" }} sum{{ cell }} * f32(params.zero + 1u);
        sum{{ cell }} = vec4f();
{% endfor %}
    }
    let end = min(block + block_steps, params.steps);
    for (var first = block; first < end; first += {{ tile.unroll }}u) {
{% else %}
    for (var first = 0u; first < {{ steps }}; first += {{ tile.unroll }}u) {
{% endif %}
{% for turn in range(tile.unroll) %}
{% set stage, other = ("(step & 1u)", "(~step & 1u)") if tile.unroll == 1 else ("%du" % turn, "%du" % (1 - turn)) %}
    {
        let step = first + {{ turn }}u;
{{ fetch("min(step + 1u, %s - 1u)" % steps) }}
{% for k in range(tile.step) %}
{% set held, coming = ("_odd", "_even") if k % 2 else ("_even", "_odd") %}
{{ stash(other) ~ read_operands(coming, other, 0) if loop.last else read_operands(coming, stage, k + 1) -}}
{% if metric.weighted %}
        w = columns[step * {{ tile.step }}u + {{ k }}u].y;
{% endif %}
{% call(cell, a, b) each_accumulator(held) %}
        {{ statement(cell, a, b) | trim }}
{% endcall %}
{% endfor %}
    }
{% endfor %}
    }
{% if blocks > 1 %}
    }
{% for cell in cells %}
    sum{{ cell }} += banked[bank + {{ cell }}u];
{% endfor %}
{% endif %}
    }
{% endmacro %}

{% macro run() %}
    // 32 neighbouring threads cover 4 x 8 places, which spreads their reads over the memory banks.
    // The final masks change nothing, but let the compiler drop its bounds checks.
    let across = ((thread >> 1u) % 8u + thread / 32u % (ACROSS / 8u) * 8u) & (ACROSS - 1u);
    let down = (thread % 2u + ((thread >> 3u) & 2u) + thread / 32u / (ACROSS / 8u) * 4u) & (DOWN - 1u);
{% for cell in cells %}
    var sum{{ cell }} = vec4<Sum>();
{% for n in more %}
    var sum{{ cell }}_{{ n }} = vec4f();
{% endfor %}
    var peak{{ cell }} = vec4u();
{% endfor %}
{% if blocks > 1 %}
    // Sums of finished blocks. An index that the compiler cannot know keeps them out of the registers.
    var banked = array<vec4f, {{ 4 * row_quads * column_quads + 1 }}>();
    let bank = params.zero % 2u;
{% endif %}
{% if metric.scaled %}
{% call(cell, a, b) sweep(1) %}
peak{{ cell }} = max(peak{{ cell }}, bitcast<vec4u>({{ a }} - {{ b }}) & vec4u(~SIGN_BIT));
{% endcall %}
    workgroupBarrier();
{% endif %}
{% call(cell, a, b) sweep(blocks) %}
sum{{ cell }} = accumulate_four0(sum{{ cell }}, {{ a }}, {{ b }}, bitcast<vec4f>(peak{{ cell }}));
{% for n in more %}
            sum{{ cell }}_{{ n }} = accumulate_four{{ n }}(sum{{ cell }}_{{ n }}, {{ a }}, {{ b }}, vec4f());
{% endfor %}
{% endcall %}
{% endmacro %}

{# Calls back with each accumulator's number, and its row and vec4 in the tile, for operands in plain order. #}
{% macro each_quad() %}
{% for r in range(4 * row_quads) %}
{% for c in range(column_quads) %}
{{ caller(r * column_quads + c, "4u * down + %du" % (r // 4 * 4 * tile.down + r % 4), "across + %du" % (c * tile.across)) -}}
{% endfor %}
{% endfor %}
{% endmacro %}

{# Defines `column0`, `column_note0` and so on, for the thread's columns in ascending order. #}
{% macro own_columns() %}
{% for c in range(4 * column_quads) %}
    let column{{ c }} = tile_column * WIDTH + {{ c // column_quads * tile.width // 4 + c % column_quads * tile.across }}u + across;
    let column_note{{ c }} = right_notes[column{{ c }}];
{% endfor %}
{% endmacro %}

{# After `own_columns()`, calls back for each of the thread's rows, with a list of the names (column, distance,
   notes) for each result in it. The row is `row`. #}
{% macro each_row() %}
{% for r in range(4 * row_quads) %}
    {
        let row = tile_row * HEIGHT + {{ r % 4 * tile.height // 4 + r // 4 * tile.down }}u + down;
        let row_note = left_notes[row];
{% set results = [] %}
{% for c in range(4 * column_quads) %}
{% set cell = "%d.%s" % (r * column_quads + c % column_quads, "xyzw"[c // column_quads]) %}
        let distance{{ c }} = finish(sum{{ cell }}, {% for n in more %}sum{{ cell | replace(".", "_%d." % n) }}, {% endfor %}bitcast<f32>(peak{{ cell }}), row_note, column_note{{ c }});
{% set _ = results.append(("column%d" % c, "distance%d" % c, "row_note | column_note%d" % c)) %}
{% endfor %}
{{ caller(results) -}}
    }
{% endfor %}
{% endmacro %}
