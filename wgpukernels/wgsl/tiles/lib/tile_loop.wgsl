{# The register-tiled loop over all pairs of two operands. `tiling` is a `TileLoop` of tiles/tile_loop.py.

   A kernel has three parts:
     a loader     `load_left` and `load_right`, usually from loop/panels.wgsl
     this loop    `declare` at module scope, and `run` where `thread`, `tile_row` and `tile_column` are defined
     an epilogue  which reads the sums through `each_row`, usually that of loop/results.wgsl

   A thread's sums are vec4s. `sum{cell}_{n}` is the formula's sum n, for four columns of one row. #}
{% import "metrics/lib/formula.wgsl" as formulas %}
{% import "tiles/lib/loop/grid.wgsl" as grid %}
{% import "tiles/lib/loop/staging.wgsl" as staging %}
{% import "tiles/lib/loop/sweep.wgsl" as sweep %}

{% macro declare(tiling) %}
{{ formulas.library(tiling.formula) }}
{{ formulas.define(tiling.formula) }}
{{ grid.declare(tiling.tile) }}
{{ staging.declare(tiling.tile, tiling.formula.form.word_type) }}
{% endmacro %}

{# `steps` is a WGSL expression. #}
{% macro run(tiling, steps="params.steps") %}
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
{{ sweep.start(tiling) }}{{ sweep.over(tiling, raise_peak, "0u", steps, steps) }}
    }
    workgroupBarrier();
{% endif %}
    {
{% if tiling.blocks > 1 %}
{{ sum_in_blocks(tiling, steps) }}
{% else %}
{{ sweep.start(tiling) }}{{ sweep.over(tiling, add_terms, "0u", steps, steps) }}
{% endif %}
    }
{% endmacro %}

{# After `run`, runs the caller's statements for each of the thread's rows. They can name its number `own_row`,
   and for each quad of its columns `sums{quad}_{n}` and `peaks{quad}`. #}
{% macro each_row(tiling) %}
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

{# Restarting the first sum every `params.block_steps` steps keeps a long row within the error bound. #}
{% macro sum_in_blocks(tiling, steps) %}
    // The sums of finished blocks. An index that the compiler cannot know keeps them out of the registers,
    // but is slow to compile.
    var banked = array<vec4f, {{ tiling.tile.cells + 1 }}>();
    {{ "let bank = params.zero % 2u" if tiling.unrolled else "const bank = 0u" }};
{{ sweep.start(tiling) }}
    for (var block = 0u; block < {{ steps }}; block += params.block_steps) {
        if block > 0u {
            // Multiplying by one frees the sums from the aligned registers that a vector store needs.
{% for cell in range(tiling.tile.cells) %}
            banked[bank + {{ cell }}u] {{ "=" if tiling.blocks == 2 else "+=" }} sum{{ cell }}_0 * f32(params.zero + 1u);
            sum{{ cell }}_0 = vec4f();
{% endfor %}
        }
        let end = min(block + params.block_steps, {{ steps }});
{{ sweep.over(tiling, add_terms, "block", "end", steps) }}
    }
{% for cell in range(tiling.tile.cells) %}
    sum{{ cell }}_0 += banked[bank + {{ cell }}u];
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
