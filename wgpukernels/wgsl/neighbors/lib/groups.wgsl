{# Reduces a query's distances from a group of rows to the one value that a prefilter stores. In the tile loop the query
   is `row`, and the searched rows are columns. tiles/lib/tile_loop.wgsl describes `group` and `columns`. #}

{# The tile at which a launch starts, for `tile_loop.declare` and `tile_loop.enter`. #}
{% macro first_tile() %}vec2u(0u, params.first_tile_column){% endmacro %}

{# Declares the last step of a float32 prefilter, and the flags that make it untrusted. `conclude` is the WGSL of a `Prefilter`. #}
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

{# Defines `group_stats`: the largest of the group's stats, with every flag that any of them has. #}
{% macro merge_stats(group, form) %}
    var group_stats = 0u;
{% for column in group.columns %}
{% set stats = column.stats ~ form.flag_word %}
    group_stats = (max(group_stats, {{ stats }}) & ~FLAGS) | ((group_stats | {{ stats }}) & FLAGS);
{% endfor %}
{% endmacro %}

{# Defines `least`: the group's least distance from `row`. Only the last tile has padding to leave out. #}
{% macro find_least(columns) %}
        var least = {{ columns[0].distance }};
        if {{ columns[-1].number }} < params.columns {
{% for column in columns[1:] %}
            least = min(least, {{ column.distance }});
{% endfor %}
        } else {
{% for column in columns[1:] %}
            least = select(least, min(least, {{ column.distance }}), {{ column.number }} < params.columns);
{% endfor %}
        }
{% endmacro %}

{# Stores the group's value for `row` in `minima`. A group of padding alone is infinitely far. #}
{% macro store(group, value) %}
        if row < params.rows {
            let at = (row * params.tile_columns + tile_column - params.first_tile_column) * {{ group.per_tile }} + {{ group.place }};
            minima[at] = inf_if({{ group.columns[0].number }} >= params.columns, {{ value }});
        }
{% endmacro %}
