{# One pass of the tile loop over its operands. `tiling` is a `TileLoop` of tiles/tile_loop.py.

   `statement(formula, cell, a, b)` is a macro that updates accumulator number `cell` with one left value and a vec4 of
   right values. An unrolled step runs faster, because wgpu adds a counter to every loop. A rolled one compiles faster. #}
{% import "lib/loops.wgsl" as loops %}
{% import "metrics/lib/formula.wgsl" as formulas %}
{% import "tiles/lib/loop/staging.wgsl" as staging %}

{# Ends in a barrier. For unrolled steps it stages the first, and declares the operands' registers. #}
{% macro start(tiling) %}
{% set tile, form = tiling.tile, tiling.formula.form %}
{% if tiling.unrolled_steps %}
    {
{{ staging.fetch(tile, "0u") }}{{ staging.stash(tile, "0u") }}
    }
{{ staging.read(tile, form, "even", "0u", "0u", "var ") }}{{ staging.read(tile, form, "odd", "0u", "1u", "var ") }}
{% else %}
    workgroupBarrier();
{% endif %}
{% endmacro %}

{# Runs the steps from `begin` up to `end`, out of `steps`. These three are WGSL expressions. #}
{% macro over(tiling, statement, begin, end, steps) %}
    for (var first = {{ begin }}; first < {{ end }}; first += {{ tiling.turn_steps }}u) {
{% if not tiling.unrolled_steps %}
{{ rolled_step(tiling, statement, "first") }}
{% elif tiling.unrolled_steps == 1 %}
{{ unrolled_step(tiling, statement, "first", steps, "(step & 1u)", "(~step & 1u)") }}
{% else %}
{% for n in range(tiling.unrolled_steps) %}
{{ unrolled_step(tiling, statement, "first + %du" % n, steps, loop.cycle("0u", "1u"), loop.cycle("1u", "0u")) }}
{% endfor %}
{% endif %}
    }
{% endmacro %}

{% macro rolled_step(tiling, statement, step) %}
{% set tile, form = tiling.tile, tiling.formula.form %}
        let step = {{ step }};
{{ staging.fetch(tile, "step") }}{{ staging.stash(tile, "(step & 1u)") }}
{% call loops.repeat("feature", tile.step // form.value_words, unrolled=false) %}
{{ staging.read(tile, form, "now", "(step & 1u)", "feature", "let ") -}}
{{ one_feature(tiling, statement, "now", "feature") -}}
{% endcall %}
{% endmacro %}

{# Each feature's operands are read while the feature before it is summed, which also hides the barrier. #}
{% macro unrolled_step(tiling, statement, step, steps, stage, next_stage) %}
{% set tile, form = tiling.tile, tiling.formula.form %}
    {
        let step = {{ step }};
{{ staging.fetch(tile, "min(step + 1u, %s - 1u)" % steps) }}
{% for feature in range(tile.step // form.value_words) %}
{% set held, coming = loop.cycle(("even", "odd"), ("odd", "even")) %}
{% if loop.last %}
{{ staging.stash(tile, next_stage) }}{{ staging.read(tile, form, coming, next_stage, "0u") -}}
{% else %}
{{ staging.read(tile, form, coming, stage, "%du" % (feature + 1)) -}}
{% endif %}
{{ one_feature(tiling, statement, held, "%du" % feature) -}}
{% endfor %}
    }
{% endmacro %}

{% macro one_feature(tiling, statement, registers, feature) %}
{% set tile, form = tiling.tile, tiling.formula.form %}
{% if tiling.formula.weighted %}
        w = weights[step * {{ tile.step // form.value_words }}u + {{ feature }}].y;
{% endif %}
        {{ "if step * %du + %s < params.dim " % (tile.step // form.value_words, feature) if tiling.formula.skips_padding }}{
{% for cell in range(tile.cells) %}
{% set row, quad = cell // tile.column_quads, cell % tile.column_quads %}
{% set a, b = form.each_part("a_%s%d_{}.%s" % (registers, row // 4, "xyzw"[row % 4])), form.each_part("b_%s%d_{}" % (registers, quad)) %}
{{ statement(tiling.formula, cell, formulas.left(form, a), formulas.right(form, a, b)) -}}
{% endfor %}
        }
{% endmacro %}
