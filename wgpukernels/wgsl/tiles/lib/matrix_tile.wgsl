{# What the kernels that write tiles of a matrix share. They include placement.wgsl and bind `output`. #}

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

{# Stores those of one row's distances from `each_row` that `is_needed` asks for in place of what is there. #}
{% macro store_needed(tile) %}
        let places = row_places(row);
        let start = params.offset + places.start;
{% for c in tile.thread_columns %}
        if is_stored(places, column{{ c }}) && is_needed(output[start + column{{ c }}], row_stats, column_stats{{ c }}) {
            output[start + column{{ c }}] = distance{{ c }};
        }
{% endfor %}
{% endmacro %}

{# Stores one row's distances from `each_row`, each passed through `function`. #}
{% macro store(tile, function="") %}
        let places = row_places(row);
        let start = params.offset + places.start;
{% for c in tile.thread_columns %}
        let stored{{ c }} = {{ function }}(distance{{ c }});
{% endfor %}
        if is_stored(places, column0) && is_stored(places, column{{ tile.thread_columns[-1] }}) {
{% for c in tile.thread_columns %}
            output[start + column{{ c }}] = stored{{ c }};
{% endfor %}
        } else {
{% for c in tile.thread_columns %}
            if is_stored(places, column{{ c }}) { output[start + column{{ c }}] = stored{{ c }}; }
{% endfor %}
        }
{% endmacro %}
