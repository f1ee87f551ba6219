{# Stores the tile loop's distances in a matrix. The kernel includes placement.wgsl and binds `output`.
   `columns` is what `tile_loop.each_row` gives. #}
{% import "tiles/lib/tile_loop.wgsl" as tile_loop %}

{# Goes at module scope, in place of the tile loop's own `declare`. #}
{% macro declare(tiling) %}
{{ tile_loop.declare(tiling, "first_tile()") }}
// The tiles that a workgroup takes, down and across.
const PATCH = vec2u({{ tiling.patch | join(", ") }});

fn first_tile() -> vec2u {
    return vec2u(params.first_row / HEIGHT, params.first_tile_column);
}

// A tile's place in a buffer that has a word for each tile of the launch.
fn tile_number(tile: vec2u) -> u32 {
    let place = tile - first_tile();
    return place.x * params.tile_columns + place.y;
}
{% endmacro %}

{# The entry point. Unless its tiles have nothing to store, or the caller's statements return, it runs
   `fill_patch`. That is a function of its own because wgpu zeroes all of a function's variables on entry. #}
{% macro entry_point(tiling) %}
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32{{ tile_loop.more_builtins(tiling) }}) {
    let group = group_number(id);
    if group >= params.groups {
        return;
    }
    let tile_row = first_tile().x + tile_of(group).x;
    let tile_column = first_tile().y + tile_of(group).y;
    let diagonal = i32(tile_row * HEIGHT) + bitcast<i32>(params.diagonal);
    if params.condensed == 1u && i32((tile_column + PATCH.y) * WIDTH) <= diagonal {
        return;
    }
{{ caller() -}}
    fill_patch(tile_row, tile_column, thread, {{ tile_loop.subgroup(tiling) }});
}
{% endmacro %}

{# Runs the caller's statements for each of the workgroup's tiles. They can name its row and column, `tile`. #}
{% macro each_tile(tiling) %}
{% for rows in range(tiling.patch[0]) %}
{% for columns in range(tiling.patch[1]) %}
    {
        let tile = vec2u(tile_row + {{ rows }}u, tile_column + {{ columns }}u);
        {{ "if all(tile < end_tile()) " if rows or columns }}{
{{ caller() -}}
        }
    }
{% endfor %}
{% endfor %}
{% endmacro %}

{# Sets the word of each of the workgroup's tiles in `buffer`. #}
{% macro set_words(tiling, buffer, word) %}
    if thread == 0u {
{% call each_tile(tiling) %}
        {{ buffer }}[tile_number(tile)] = {{ word }};
{% endcall %}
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
