{# What screen.wgsl and sieve.wgsl share, so that `stream.wgsl` and `mates.wgsl` can read the groups of either. #}

{# The start of the entry point: defines `tile_row` and `tile_column`. #}
{% macro enter() %}
    let group = group_number(id);
    if group >= params.groups {
        return;
    }
    let tile_row = tile_of(group).x;
    let tile_column = tile_of(group).y;
{% endmacro %}

{# Stores the number for the thread's group in `row`. A group of padding alone is infinitely far. #}
{% macro store(value, first_column) %}
        if row < params.rows {
            let at = (row * params.tile_columns + tile_column) * ACROSS + across;
            output[at] = select(from_bits(INF_BITS), {{ value }}, {{ first_column }} < params.columns);
        }
{% endmacro %}
