{# Visiting a thread's distances after the tile loop, for operands from loop/panels.wgsl. #}
{% import "tiles/lib/tile_loop.wgsl" as tile_loop %}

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
{% set tile, statements = tiling.tile, caller() %}
{% call tile_loop.each_row(tiling) %}
        let row = tile_row * HEIGHT + (own_row % 4u * (HEIGHT / 4u) + own_row / 4u * DOWN) + down;
        let row_stats = left_stats[row];
{% for c in tile.thread_columns %}
{% set quad, i = c % tile.column_quads, "xyzw"[c // tile.column_quads] %}
        let distance{{ c }} = finish({% for n in tiling.formula.sums %}sums{{ quad }}_{{ n }}.{{ i }}, {% endfor %}bitcast<f32>(peaks{{ quad }}.{{ i }}), row_stats, column_stats{{ c }});
{% endfor %}
{{ statements -}}
{% endcall %}
{% endmacro %}
