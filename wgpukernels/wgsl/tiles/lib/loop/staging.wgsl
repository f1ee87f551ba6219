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
{% if tile.reads_rows %}
{# A thread takes four features of four rows, and its neighbour takes their other four. #}
        var next_rows = array<vec4f, 4>();
        if thread < WIDTH / 2u {
            next_rows = load_right_rows(2u * ({{ step }}) + thread % 2u);
        }
{% else %}
{% for first in range(0, tile.right_quads, tile.threads) %}
        let next_right{{ first }} = load_right(tile_column, {{ step }}, {{ place(tile, tile.right_quads, first) }});
{% endfor %}
{% endif %}
{% endmacro %}

{# Writes what `fetch` loaded to a stage. #}
{% macro stash(tile, stage) %}
{% for side, quads, lanes in (("left", tile.left_quads, "DOWN"), ("right", 0 if tile.reads_rows else tile.right_quads, "ACROSS")) %}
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
{% if tile.reads_rows %}
        if thread < WIDTH / 2u {
{% for feature in "xyzw" %}
{% set rest = "(thread %% 2u * 4u + %du) * (WIDTH / 4u) + thread / 2u / ACROSS * ACROSS" % loop.index0 %}
            right_stages{{ at(tile, tile.right_quads, "ACROSS", stage, "thread / 2u % ACROSS", rest) }} = vec4f({% for row in range(4) %}next_rows[{{ row }}].{{ feature }}, {% endfor %});
{% endfor %}
        }
{% endif %}
        workgroupBarrier();
{% endmacro %}

{% macro place(tile, quads, first) -%}
{{ "%du + thread" % first if quads >= tile.threads else "thread %% %du" % quads }}
{%- endmacro %}
