{# Stores the tile loop's distances in a matrix. The kernel includes placement.wgsl and binds `output`.
   `columns` is what `tile_loop.each_row` gives. #}

{# The entry point. Unless the tile has nothing to store, or the caller's statements return, it runs
   `fill_tile`. That is a function of its own because wgpu zeroes all of a function's variables on entry. #}
{% macro entry_point() %}
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_number(id);
    if group >= params.groups {
        return;
    }
    let tile_row = params.first_row / HEIGHT + tile_of(group).x;
    let tile_column = params.first_tile_column + tile_of(group).y;
    let diagonal = i32(tile_row * HEIGHT) + bitcast<i32>(params.diagonal);
    if params.condensed == 1u && i32((tile_column + 1u) * WIDTH) <= diagonal {
        return;
    }
{{ caller() -}}
    fill_tile(group, tile_row, tile_column, thread);
}
{% endmacro %}

{# Replaces those of one row's stored distances that `is_needed` says a rescue must redo. #}
{% macro store_needed(columns) %}
        let places = row_places(row);
        let start = params.offset + places.start;
{% for column in columns %}
        if is_stored(places, {{ column.number }}) && is_needed(output[start + {{ column.number }}], row_stats, {{ column.stats }}) {
            output[start + {{ column.number }}] = {{ column.distance }};
        }
{% endfor %}
{% endmacro %}

{# Stores one row's distances, each passed through `function`. #}
{% macro store(columns, function="") %}
        let places = row_places(row);
        let start = params.offset + places.start;
{% for column in columns %}
        let stored{{ loop.index0 }} = {{ function }}({{ column.distance }});
{% endfor %}
        if is_stored(places, {{ columns[0].number }}) && is_stored(places, {{ columns[-1].number }}) {
{% for column in columns %}
            output[start + {{ column.number }}] = stored{{ loop.index0 }};
{% endfor %}
        } else {
{% for column in columns %}
            if is_stored(places, {{ column.number }}) { output[start + {{ column.number }}] = stored{{ loop.index0 }}; }
{% endfor %}
        }
{% endmacro %}
