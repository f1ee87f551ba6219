{# Turns an accumulator's sums into the `group` and `columns` that tile_loop.wgsl promises to an epilogue.
   The operands come from panels.wgsl, which defines `stats_of_column`. #}

{# Loads the stats of one group's columns, and runs `block` on the group. This is for a `grouping` in which all the groups
   of a tile interleave. `place` and `per_tile` are WGSL expressions. #}
{% macro with_group(grouping, place, per_tile, block) %}
{% set columns = [] %}
{% for c in range(grouping.size) %}
    let column{{ c }} = tile_column * WIDTH + {{ c * grouping.spacing }}u + {{ place }};
    let column_stats{{ c }} = stats_of_column(column{{ c }});
{% set _ = columns.append(dict(number="column%d" % c, stats="column_stats%d" % c)) %}
{% endfor %}
{{ block(dict(columns=columns, spacing=per_tile, per_tile=per_tile, place=place)) -}}
{% endmacro %}

{# Finishes one row's distances from a group, and runs `block` on the columns. It needs `row_stats`.
   The caller gives one pair's sums and peak. It is told which `quad` of the group holds that column, in which `component`. #}
{% macro with_distances(group, block) %}
{% set columns, quads = [], group.columns | length // 4 %}
{% for column in group.columns %}
{% set c = loop.index0 %}
        let distance{{ c }} = finish({{ caller(c % quads, "xyzw"[c // quads]) | trim }}, row_stats, {{ column.stats }});
{% set _ = columns.append(dict(column, distance="distance%d" % c)) %}
{% endfor %}
{{ block(columns) -}}
{% endmacro %}
