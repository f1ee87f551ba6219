{# Orders the loads, barriers and arithmetic of one pass over the tile loop's operands.
   `tiling` is a `TileLoop` of tiles/tile_loop.py, and the accumulator gives two macros:

     read(tile, form, registers, stage, feature, declare)  loads one feature's operands into the set called `registers`
     add(registers, feature)                               updates the sums from that set

   An unrolled step runs faster, because wgpu adds a counter to every loop. A rolled one compiles faster. #}
{% import "lib/loops.wgsl" as loops %}
{% import "tiles/lib/loop/staging.wgsl" as staging %}

{# Begins a pass, and ends in a barrier. If steps are unrolled, it stages the first and declares the operands. #}
{% macro start(tiling, read) %}
{% set tile, form = tiling.tile, tiling.formula.form %}
{% if tiling.unrolled_steps %}
    {
{{ staging.fetch(tile, "0u") }}{{ staging.stash(tile, "0u") }}
    }
{{ read(tile, form, "even", "0u", "0u", "var ") }}{{ read(tile, form, "odd", "0u", "1u", "var ") }}
{% else %}
    workgroupBarrier();
{% endif %}
{% endmacro %}

{# Runs the steps from `begin` up to `end`, out of `steps`. These three are WGSL expressions. The caller is `add`. #}
{% macro over(tiling, read, begin, end, steps) %}
    for (var first = {{ begin }}; first < {{ end }}; first += {{ tiling.turn_steps }}u) {
{% if not tiling.unrolled_steps %}
{{ rolled_step(tiling, read, caller, "first") }}
{% elif tiling.unrolled_steps == 1 %}
{{ unrolled_step(tiling, read, caller, "first", steps, "(step & 1u)", "(~step & 1u)") }}
{% else %}
{% for n in range(tiling.unrolled_steps) %}
{{ unrolled_step(tiling, read, caller, "first + %du" % n, steps, loop.cycle("0u", "1u"), loop.cycle("1u", "0u")) }}
{% endfor %}
{% endif %}
    }
{% endmacro %}

{% macro rolled_step(tiling, read, add, step) %}
{% set tile, form = tiling.tile, tiling.formula.form %}
        let step = {{ step }};
{{ staging.fetch(tile, "step") }}{{ staging.stash(tile, "(step & 1u)") }}
{% call loops.repeat("feature", tile.step // form.value_words, unrolled=false) %}
{{ read(tile, form, "now", "(step & 1u)", "feature", "let ") -}}
{{ add("now", "feature") -}}
{% endcall %}
{% endmacro %}

{# Each feature's operands are read while the feature before it is summed, which also hides the barrier. #}
{% macro unrolled_step(tiling, read, add, step, steps, stage, next_stage) %}
{% set tile, form = tiling.tile, tiling.formula.form %}
    {
        let step = {{ step }};
{{ staging.fetch(tile, "min(step + 1u, %s - 1u)" % steps) }}
{% for feature in range(tile.step // form.value_words) %}
{% set held, coming = loop.cycle(("even", "odd"), ("odd", "even")) %}
{% if loop.last %}
{{ staging.stash(tile, next_stage) }}{{ read(tile, form, coming, next_stage, "0u") -}}
{% else %}
{{ read(tile, form, coming, stage, "%du" % (feature + 1)) -}}
{% endif %}
{{ add(held, "%du" % feature) -}}
{% endfor %}
    }
{% endmacro %}
