{# Moving one step's features from the loader, through workgroup memory, into registers.
   There are two stages of workgroup memory. Steps alternate between them, so each step needs one barrier. #}

{% macro declare(tile, word_type) %}
var<workgroup> left_stages: array<vec4<{{ word_type }}>, {{ 2 * tile.left_quads }}>;
var<workgroup> right_stages: array<vec4<{{ word_type }}>, {{ 2 * tile.right_quads }}>;
{% endmacro %}

{# Loads the thread's share of a step. Where a stage is smaller than the workgroup, threads repeat loads. #}
{% macro fetch(tile, step) %}
{% for first in range(0, tile.left_quads, tile.threads) %}
        let next_left{{ first }} = load_left(tile_row, {{ step }}, {{ place(tile, tile.left_quads, first) }});
{% endfor %}
{% for first in range(0, tile.right_quads, tile.threads) %}
        let next_right{{ first }} = load_right(tile_column, {{ step }}, {{ place(tile, tile.right_quads, first) }});
{% endfor %}
{% endmacro %}

{# Writes what `fetch` loaded to a stage. #}
{% macro stash(tile, stage) %}
{% for side, quads in (("left", tile.left_quads), ("right", tile.right_quads)) %}
{% for first in range(0, quads, tile.threads) %}
        {{ "if thread < %du " % quads if quads < tile.threads }}{
            {{ side }}_stages[{{ stage }} * {{ quads }}u + {{ place(tile, quads, first) }}] = next_{{ side }}{{ first }};
        }
{% endfor %}
{% endfor %}
        workgroupBarrier();
{% endmacro %}

{# Reads the thread's operands for one feature of a stage, into the named set of registers.
   `stage` and `feature` are WGSL expressions. #}
{% macro read(tile, form, registers, stage, feature, declare="") %}
{% for part in range(form.parts) %}
{% set word = "(%s * %du + %du)" % (feature, form.value_words, part) %}
{% for q in range(tile.row_quads) %}
        {{ declare }}a_{{ registers }}{{ q }}_{{ part }} = left_stages[{{ stage }} * {{ tile.left_quads }}u + down + ({{ word }} * (HEIGHT / 4u) + {{ q }}u * DOWN)];
{% endfor %}
{% for q in range(tile.column_quads) %}
        {{ declare }}b_{{ registers }}{{ q }}_{{ part }} = right_stages[{{ stage }} * {{ tile.right_quads }}u + across + ({{ word }} * (WIDTH / 4u) + {{ q }}u * ACROSS)];
{% endfor %}
{% endfor %}
{% endmacro %}

{% macro place(tile, quads, first) -%}
{{ "%du + thread" % first if quads >= tile.threads else "thread %% %du" % quads }}
{%- endmacro %}
