{# Copies one step's features from the loader to workgroup memory, where all threads can read them.
   There are two stages of that memory. Steps alternate between them, so each step needs one barrier.
   Nested stages have innermost arrays as long as the sides of the thread grid in registers.wgsl. #}

{% macro declare(tile, word_type) %}
{% for side, quads, lanes in (("left", tile.left_quads, tile.down), ("right", tile.right_quads, tile.across)) %}
{% if tile.nests_stages %}
var<workgroup> {{ side }}_stages: array<array<array<vec4<{{ word_type }}>, {{ lanes }}>, {{ quads // lanes }}>, 2>;
{% else %}
var<workgroup> {{ side }}_stages: array<vec4<{{ word_type }}>, {{ 2 * quads }}>;
{% endif %}
{% endfor %}
{% endmacro %}

{# Gives the subscripts of quad number `lane + rest` of a stage. Nested stages round `rest` down to a multiple of `lanes`. #}
{% macro at(tile, quads, lanes, stage, lane, rest) -%}
{% if tile.nests_stages %}[{{ stage }}][({{ rest }}) / {{ lanes }}][{{ lane }}]{% else %}[{{ stage }} * {{ quads }}u + {{ lane }} + ({{ rest }})]{% endif %}
{%- endmacro %}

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
{% if tile.nests_stages %}
            {{ side }}_stages{{ at(tile, quads, lanes, stage, "thread % " ~ lanes, place(tile, quads, first)) }} = next_{{ side }}{{ first }};
{% else %}
            {{ side }}_stages[{{ stage }} * {{ quads }}u + {{ place(tile, quads, first) }}] = next_{{ side }}{{ first }};
{% endif %}
        }
{% endfor %}
{% endfor %}
        workgroupBarrier();
{% endmacro %}

{% macro place(tile, quads, first) -%}
{{ "%du + thread" % first if quads >= tile.threads else "thread %% %du" % quads }}
{%- endmacro %}
