{# Visiting a thread's distances after the tile loop, for operands from loop/panels.wgsl. #}

{# Defines `column0`, `column_stats0` and so on. The thread's columns ascend, ACROSS apart. #}
{% macro own_columns(tile) %}
{% for c in tile.thread_columns %}
    let column{{ c }} = tile_column * WIDTH + {{ c * tile.across }}u + across;
    let column_stats{{ c }} = right_stats[column{{ c }}];
{% endfor %}
{% endmacro %}

{# After `own_columns`, runs the caller's statements for each of the thread's rows.
   They can name `row`, `row_stats`, `distance0` and so on. #}
{% macro each_row(tiling) %}
{% set tile = tiling.tile %}
{% for r in range(4 * tile.row_quads) %}
    {
        let row = tile_row * HEIGHT + {{ r % 4 * tile.height // 4 + r // 4 * tile.down }}u + down;
        let row_stats = left_stats[row];
{% for c in tile.thread_columns %}
{% set cell, i = r * tile.column_quads + c % tile.column_quads, "xyzw"[c // tile.column_quads] %}
        let distance{{ c }} = finish({% for n in tiling.formula.sums %}sum{{ cell }}_{{ n }}.{{ i }}, {% endfor %}bitcast<f32>(peak{{ cell }}.{{ i }}), row_stats, column_stats{{ c }});
{% endfor %}
{{ caller() -}}
    }
{% endfor %}
{% endmacro %}
