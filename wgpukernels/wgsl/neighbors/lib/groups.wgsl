{# What the prefilters share. A group is the rows that one thread of the tile loop holds as its columns. #}

{# For the float32 prefilters. `conclude` is the WGSL of a `Prefilter`. #}
{% macro declare_float32(formula, conclude) %}
// A formula with a rescue can overflow, and a prefilter does not redo such pairs.
const UNTRUSTED = NOT_FINITE{{ " | HAS_HUGE" if formula.rescue }};

fn conclude(least: f32, row_stats: u32, column_stats: u32) -> f32 {
    return {{ conclude }};
}
{% endmacro %}

{# If `masked`, only the rows with a bit in `eligible` count. The chunk starts at row `params.first_index`. #}
{% macro declare_mask(masked) %}
{% if masked %}
var<storage, read> eligible: array<u32>;

fn is_eligible(row: u32) -> bool {
    let number = params.first_index + row;
    return ((eligible[number / 32u] >> (number % 32u)) & 1u) == 1u;
}
{% endif %}
{% endmacro %}

{# The start of the entry point. It defines `tile_row` and `tile_column`. #}
{% macro enter() %}
    let group = group_number(id);
    if group >= params.groups {
        return;
    }
    let tile_row = tile_of(group).x;
    let tile_column = tile_of(group).y;
{% endmacro %}

{# Defines `group_stats`: the flags of all the group's rows, below the largest of their numbers. #}
{% macro merge_stats(tile, form) %}
    var group_stats = 0u;
{% for c in tile.thread_columns %}
{% set stats = "column_stats%d%s" % (c, form.flag_word) %}
    group_stats = (max(group_stats, {{ stats }}) & ~FLAGS) | ((group_stats | {{ stats }}) & FLAGS);
{% endfor %}
{% endmacro %}

{# Defines `least`: the group's least distance from `row`. Only the last tile has padding to leave out. #}
{% macro find_least(tile) %}
        var least = distance0;
        if column{{ tile.thread_columns[-1] }} < params.columns {
{% for c in tile.thread_columns[1:] %}
            least = min(least, distance{{ c }});
{% endfor %}
        } else {
{% for c in tile.thread_columns[1:] %}
            least = select(least, min(least, distance{{ c }}), column{{ c }} < params.columns);
{% endfor %}
        }
{% endmacro %}

{# Stores the group's value for `row` in `minima`. A group of padding alone is infinitely far. #}
{% macro store(value) %}
        if row < params.rows {
            let at = (row * params.tile_columns + tile_column) * ACROSS + across;
            minima[at] = inf_if(column0 >= params.columns, {{ value }});
        }
{% endmacro %}
