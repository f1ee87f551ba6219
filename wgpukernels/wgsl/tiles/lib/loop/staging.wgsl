{# Moving one step's features from the loader, through workgroup memory, into registers.
   There are two stages of workgroup memory. Steps alternate between them, so each step needs one barrier.
   Their arrays are nested so that bounds checks fall on indices that no step changes, and leave the loop. #}

{% macro declare(tile, word_type) %}
var<workgroup> left_stages: array<array<array<vec4<{{ word_type }}>, DOWN>, {{ tile.left_quads // tile.down }}>, 2>;
var<workgroup> right_stages: array<array<array<vec4<{{ word_type }}>, ACROSS>, {{ tile.right_quads // tile.across }}>, 2>;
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
{% for side, quads, lanes in (("left", tile.left_quads, "DOWN"), ("right", tile.right_quads, "ACROSS")) %}
{% for first in range(0, quads, tile.threads) %}
        {{ "if thread < %du " % quads if quads < tile.threads }}{
            {{ side }}_stages[{{ stage }}][({{ place(tile, quads, first) }}) / {{ lanes }}][thread % {{ lanes }}] = next_{{ side }}{{ first }};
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
        {{ declare }}a_{{ registers }}{{ q }}_{{ part }} = left_stages[{{ stage }}][{{ word }} * {{ tile.row_quads }}u + {{ q }}u][down];
{% endfor %}
{% for q in range(tile.column_quads) %}
        {{ declare }}b_{{ registers }}{{ q }}_{{ part }} = right_stages[{{ stage }}][{{ word }} * {{ tile.column_quads }}u + {{ q }}u][across];
{% endfor %}
{% endfor %}
{% endmacro %}

{% macro place(tile, quads, first) -%}
{{ "%du + thread" % first if quads >= tile.threads else "thread %% %du" % quads }}
{%- endmacro %}
