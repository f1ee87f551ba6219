{# What the kernels that write tiles of a matrix share. They include placement.wgsl and bind `output`. #}

{# The entry point. Unless the tile has nothing to store, or the caller's statements return, it runs
   `fill_tile`. That is a function of its own because wgpu zeroes all of a function's variables on entry. #}
{% macro entry_point(threads) %}
@compute @workgroup_size({{ threads }})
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

{# Stores one call's results from `each_row()`, each through `function`. #}
{% macro store(results, function="") %}
        let places = row_places(row);
        let start = params.offset + places.start;
{% for _, distance, _ in results %}
        let stored_{{ distance }} = {{ function }}({{ distance }});
{% endfor %}
        if is_stored(places, {{ results[0][0] }}) && is_stored(places, {{ results[-1][0] }}) {
{% for column, distance, _ in results %}
            output[start + {{ column }}] = stored_{{ distance }};
{% endfor %}
        } else {
{% for column, distance, _ in results %}
            if is_stored(places, {{ column }}) { output[start + {{ column }}] = stored_{{ distance }}; }
{% endfor %}
        }
{% endmacro %}
