{# One pass of the tile loop over its operands. `tiling` is a `TileLoop` of tiles/tile_loop.py.

   `statement(formula, cell, a, b)` is a macro that updates accumulator number `cell` with one left value and a vec4 of
   right values. Everything within a step is unrolled, because wgpu adds a counter to every loop. #}
{% import "metrics/lib/formula.wgsl" as formulas %}
{% import "tiles/lib/loop/staging.wgsl" as staging %}

{# Stages the first step, and declares the operands' registers. #}
{% macro start(tiling) %}
{% set tile, form = tiling.tile, tiling.formula.form %}
    {
{{ staging.fetch(tile, "0u") }}{{ staging.stash(tile, "0u") }}
    }
{{ staging.read(tile, form, "even", "0u", 0, "var ") }}{{ staging.read(tile, form, "odd", "0u", 1, "var ") }}
{% endmacro %}

{# Runs the steps from `begin` up to `end`, out of `steps`. These three are WGSL expressions. #}
{% macro over(tiling, statement, begin, end, steps) %}
    for (var first = {{ begin }}; first < {{ end }}; first += {{ tiling.unroll }}u) {
{% if tiling.unroll == 1 %}
{{ one_step(tiling, statement, "first", steps, "(step & 1u)", "(~step & 1u)") }}
{% else %}
{% for n in range(tiling.unroll) %}
{{ one_step(tiling, statement, "first + %du" % n, steps, loop.cycle("0u", "1u"), loop.cycle("1u", "0u")) }}
{% endfor %}
{% endif %}
    }
{% endmacro %}

{# Each feature's operands are read while the feature before it is summed, which also hides the barrier. #}
{% macro one_step(tiling, statement, step, steps, stage, next_stage) %}
{% set tile, form = tiling.tile, tiling.formula.form %}
{% set features = tile.step // form.value_words %}
    {
        let step = {{ step }};
{{ staging.fetch(tile, "min(step + 1u, %s - 1u)" % steps) }}
{% for feature in range(features) %}
{% set held, coming = loop.cycle(("even", "odd"), ("odd", "even")) %}
{% if loop.last %}
{{ staging.stash(tile, next_stage) }}{{ staging.read(tile, form, coming, next_stage, 0) -}}
{% else %}
{{ staging.read(tile, form, coming, stage, feature + 1) -}}
{% endif %}
{% if tiling.formula.weighted %}
        w = weights[step * {{ features }}u + {{ feature }}u].y;
{% endif %}
{% for cell in range(tile.cells) %}
{% set row, quad = cell // tile.column_quads, cell % tile.column_quads %}
{% set a, b = form.each_part("a_%s%d_{}.%s" % (held, row // 4, "xyzw"[row % 4])), form.each_part("b_%s%d_{}" % (held, quad)) %}
{{ statement(tiling.formula, cell, formulas.left(form, a), formulas.right(form, a, b)) -}}
{% endfor %}
{% endfor %}
    }
{% endmacro %}
