{# The usual accumulator, which keeps the tile loop's sums in registers. Kernels use it only through tile_loop.wgsl, which
   describes its macros.

   The threads form a grid of DOWN x ACROSS. Each takes every DOWN-th quad of the left operand, and every ACROSS-th quad
   of the right one, so its columns are one group. A cell is one of its rows against one of its quads of columns, and
   `sum{cell}_{n}` is a vec4 with the formula's sum n for those four pairs. #}
{% import "metrics/lib/formula.wgsl" as formulas %}
{% import "tiles/lib/loop/grid.wgsl" as grid %}
{% import "tiles/lib/loop/results.wgsl" as results %}
{% import "tiles/lib/loop/staging.wgsl" as staging %}
{% import "tiles/lib/loop/sweep.wgsl" as sweep %}

{% macro declare(tiling) %}
{% call grid.declare(tiling.tile) %}
const DOWN = {{ tiling.tile.down }}u;
const ACROSS = {{ tiling.tile.across }}u;
const THREADS = DOWN * ACROSS;
{% endcall %}

// A thread's place down and across the workgroup. 32 neighbouring threads cover 4 x 8 places, which spreads
// their reads over the memory banks. The final masks change nothing, but let the compiler drop its bounds checks.
fn place_of(thread: u32) -> vec2u {
    let down = thread % 2u + ((thread >> 3u) & 2u) + thread / 32u / (ACROSS / 8u) * 4u;
    let across = (thread >> 1u) % 8u + thread / 32u % (ACROSS / 8u) * 8u;
    return vec2u(down & (DOWN - 1u), across & (ACROSS - 1u));
}

{{ staging.declare(tiling.tile, tiling.formula.form.word_type) }}
{% endmacro %}

{% macro run(tiling, steps) %}
    let down = place_of(thread).x;
    let across = place_of(thread).y;
{% for cell in range(tiling.tile.cells) %}
{% for n in tiling.formula.sums %}
    var sum{{ cell }}_{{ n }} = vec4<{{ tiling.formula.sum_type }}>();
{% endfor %}
    var peak{{ cell }} = vec4u();
{% endfor %}
{% if tiling.formula.finds_peak %}
    {
{{ sweep.start(tiling, read) }}{{ sweep_with(tiling, raise_peak, "0u", steps, steps) }}
    }
    workgroupBarrier();
{% endif %}
    {
{% if tiling.blocks > 1 %}
{{ sum_in_blocks(tiling, steps) }}
{% else %}
{{ sweep.start(tiling, read) }}{{ sweep_with(tiling, add_terms, "0u", steps, steps) }}
{% endif %}
    }
{% endmacro %}

{% macro each_group(tiling, block) %}
{{ results.with_group(tiling.grouping, "across", "ACROSS", block) -}}
{% endmacro %}

{% macro each_row(tiling, group, block) %}
{% call each_own_row(tiling) %}
        let row = tile_row * HEIGHT + (own_row % 4u * (HEIGHT / 4u) + own_row / 4u * DOWN) + down;
        let row_stats = left_stats[row];
{% call(quad, component) results.with_distances(group, block) %}
{% for n in tiling.formula.sums %}sums{{ quad }}_{{ n }}.{{ component }}, {% endfor %}bitcast<f32>(peaks{{ quad }}.{{ component }})
{% endcall %}
{% endcall %}
{% endmacro %}

{% macro declare_row_states(tiling, name, type) %}
    var {{ name }} = array<{{ type }}, {{ 4 * tiling.tile.row_quads }}>();
{% endmacro %}

{% macro row_state(name) -%}
{{ name }}[own_row]
{%- endmacro %}

{% macro each_quad(tiling, block) %}
    let top = tile_row * HEIGHT + 4u * down;
    let first_quad = tile_column * (WIDTH / 4u) + across;
{% call each_own_row(tiling) %}
{% for quad in range(tiling.tile.column_quads) %}
{{ block("top + (own_row / 4u * 4u * DOWN + own_row % 4u)", "first_quad + %du * ACROSS" % quad, "sums%d_0" % quad) -}}
{% endfor %}
{% endcall %}
{% endmacro %}

{# Runs the caller's statements for each of the thread's rows. They can name its number among those, `own_row`,
   and for each quad of its columns `sums{quad}_{n}` and `peaks{quad}`. #}
{% macro each_own_row(tiling) %}
{% set rows, quads = range(4 * tiling.tile.row_quads), tiling.tile.column_quads %}
{% if tiling.unrolled %}
{% for row in rows %}
    {
        const own_row = {{ row }}u;
{% for quad in range(quads) %}
{% for n in tiling.formula.sums %}
        let sums{{ quad }}_{{ n }} = sum{{ row * quads + quad }}_{{ n }};
{% endfor %}
        let peaks{{ quad }} = peak{{ row * quads + quad }};
{% endfor %}
{{ caller() -}}
    }
{% endfor %}
{% else %}
{# Each turn takes the first row's sums and moves the others up, since a variable index would take them out of registers. #}
    for (var own_row = params.zero; own_row < {{ rows | length }}u; own_row++) {
{% for quad in range(quads) %}
{% for n in tiling.formula.sums %}
        let sums{{ quad }}_{{ n }} = sum{{ quad }}_{{ n }};
{% endfor %}
        let peaks{{ quad }} = peak{{ quad }};
{% endfor %}
{% for cell in range(tiling.tile.cells - quads) %}
{% for n in tiling.formula.sums %}
        sum{{ cell }}_{{ n }} = sum{{ cell + quads }}_{{ n }};
{% endfor %}
{% if tiling.formula.finds_peak %}
        peak{{ cell }} = peak{{ cell + quads }};
{% endif %}
{% endfor %}
{{ caller() -}}
    }
{% endif %}
{% endmacro %}

{# Sums a long row in blocks of `params.block_steps` steps, which keeps its first sum within the error bound. #}
{% macro sum_in_blocks(tiling, steps) %}
    // The sums of finished blocks. An index that the compiler cannot know keeps them out of the registers,
    // but is slow to compile.
    var banked = array<vec4f, {{ tiling.tile.cells + 1 }}>();
    {{ "let bank = params.zero % 2u" if tiling.unrolled else "const bank = 0u" }};
{{ sweep.start(tiling, read) }}
    for (var block = 0u; block < {{ steps }}; block += params.block_steps) {
        if block > 0u {
            // Multiplying by one frees the sums from the aligned registers that a vector store needs.
{% for cell in range(tiling.tile.cells) %}
            banked[bank + {{ cell }}u] {{ "=" if tiling.blocks == 2 else "+=" }} sum{{ cell }}_0 * f32(params.zero + 1u);
            sum{{ cell }}_0 = vec4f();
{% endfor %}
        }
        let end = min(block + params.block_steps, {{ steps }});
{{ sweep_with(tiling, add_terms, "block", "end", steps) }}
    }
{% for cell in range(tiling.tile.cells) %}
    sum{{ cell }}_0 += banked[bank + {{ cell }}u];
{% endfor %}
{% endmacro %}

{# Sweeps some steps, and updates every cell for each feature by `statement`: `raise_peak` or `add_terms`. #}
{% macro sweep_with(tiling, statement, begin, end, steps) %}
{% set tile, form = tiling.tile, tiling.formula.form %}
{% call(registers, feature) sweep.over(tiling, read, begin, end, steps) %}
{% if tiling.formula.weighted %}
        w = weights[step * {{ tile.step // form.value_words }}u + {{ feature }}].y;
{% endif %}
{% if tiling.short_words %}
        if {{ feature }} < {{ tiling.short_words // form.value_words }}u {
{% else %}
        {{ "if step * %du + %s < params.dim " % (tile.step // form.value_words, feature) if tiling.formula.skips_padding }}{
{% endif %}
{% for cell in range(tile.cells) %}
{% set row, quad = cell // tile.column_quads, cell % tile.column_quads %}
{% set a, b = form.each_part("a_%s%d_{}.%s" % (registers, row // 4, "xyzw"[row % 4])), form.each_part("b_%s%d_{}" % (registers, quad)) %}
{{ statement(tiling.formula, cell, formulas.left(form, a), formulas.right(form, a, b)) -}}
{% endfor %}
        }
{% endcall %}
{% endmacro %}

{# Reads the thread's operands for one feature of a stage, into the named set of registers.
   `stage` and `feature` are WGSL expressions. #}
{% macro read(tile, form, registers, stage, feature, declare="") %}
{% for part in range(form.parts) %}
{% set word = "(%s * %du + %du)" % (feature, form.value_words, part) %}
{% for q in range(tile.row_quads) %}
        {{ declare }}a_{{ registers }}{{ q }}_{{ part }} = left_stages{{ staging.at(tile, tile.left_quads, "DOWN", stage, "down", "%s * (HEIGHT / 4u) + %du * DOWN" % (word, q)) }};
{% endfor %}
{% for q in range(tile.column_quads) %}
        {{ declare }}b_{{ registers }}{{ q }}_{{ part }} = right_stages{{ staging.at(tile, tile.right_quads, "ACROSS", stage, "across", "%s * (WIDTH / 4u) + %du * ACROSS" % (word, q)) }};
{% endfor %}
{% endfor %}
{% endmacro %}

{% macro raise_peak(formula, cell, a, b) %}
        peak{{ cell }} = max(peak{{ cell }}, bitcast<vec4u>({{ a }} - {{ b }}) & vec4u(~SIGN_BIT));
{% endmacro %}

{% macro add_terms(formula, cell, a, b) %}
{% for n in formula.sums %}
        sum{{ cell }}_{{ n }} = add_terms{{ n }}(sum{{ cell }}_{{ n }}, {{ a }}, {{ b }}, bitcast<vec4f>(peak{{ cell }}));
{% endfor %}
{% endmacro %}
