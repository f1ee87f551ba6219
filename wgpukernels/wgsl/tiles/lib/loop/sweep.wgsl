{# One pass of the tile loop over its operands. `tiling` is a `TileLoop` of tiles/tile_loop.py.

   `statement(formula, cell, a, b)` is a macro that updates accumulator number `cell` with one left value and a vec4 of
   right values. Everything within a step is unrolled, because wgpu adds a counter to every loop. #}
{% import "tiles/lib/loop/staging.wgsl" as staging %}

{# Stages the first step, and declares the operands' registers. #}
{% macro start(tile) %}
    {
{{ staging.fetch(tile, "0u") }}{{ staging.stash(tile, "0u") }}
    }
{{ staging.read(tile, "even", "0u", 0, "var ") }}{{ staging.read(tile, "odd", "0u", 1, "var ") }}
{% endmacro %}

{# Runs the steps from `begin` up to `end`, out of `steps`. These three are WGSL expressions. #}
{% macro over(tiling, statement, begin, end, steps) %}
    for (var first = {{ begin }}; first < {{ end }}; first += {{ tiling.unroll }}u) {
{% if tiling.unroll == 1 %}
{{ one_step(tiling, statement, "first", steps, "(step & 1u)", "(~step & 1u)") }}
{% else %}
{{ one_step(tiling, statement, "first", steps, "0u", "1u") }}
{{ one_step(tiling, statement, "first + 1u", steps, "1u", "0u") }}
{% endif %}
    }
{% endmacro %}

{# Each feature's operands are read while the feature before it is summed, which also hides the barrier. #}
{% macro one_step(tiling, statement, step, steps, stage, next_stage) %}
{% set tile = tiling.tile %}
    {
        let step = {{ step }};
{{ staging.fetch(tile, "min(step + 1u, %s - 1u)" % steps) }}
{% for feature in range(tile.step) %}
{% set held, coming = loop.cycle(("even", "odd"), ("odd", "even")) %}
{% if loop.last %}
{{ staging.stash(tile, next_stage) }}{{ staging.read(tile, coming, next_stage, 0) -}}
{% else %}
{{ staging.read(tile, coming, stage, feature + 1) -}}
{% endif %}
{% if tiling.formula.weighted %}
        w = weights[step * STEP + {{ feature }}u].y;
{% endif %}
{% for cell in range(tile.cells) %}
{% set row, quad = cell // tile.column_quads, cell % tile.column_quads %}
{{ statement(tiling.formula, cell, "a_%s%d.%s" % (held, row // 4, "xyzw"[row % 4]), "b_%s%d" % (held, quad)) -}}
{% endfor %}
{% endfor %}
    }
{% endmacro %}
