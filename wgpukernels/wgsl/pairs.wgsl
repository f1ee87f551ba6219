// All-pairs distances, for cdist and pdist.
//
// A workgroup computes one {{ tile.height }} x {{ tile.width }} tile in registers, staging {{ tile.step }} features of each operand
// at a time in workgroup memory ({{ tile.step * (tile.height + tile.width) // 128 }} KiB), and stores the pairs that fall in the output window.
//
// A metric whose products may leave float32's range marks the tiles where they did. Its `rescue`
// metric then runs on the same grid, computes those tiles with scaling, and replaces the spoilt pairs.
{% import "lib/tile_loop.wgsl" as tiles with context %}
{% include "lib/params.wgsl" %}
{% include "lib/float.wgsl" %}
{% include "lib/notes.wgsl" %}
{% include "lib/placement.wgsl" %}
@group(0) @binding(0) var<storage, read> left: array<vec4<{{ metric.word }}>>;
@group(0) @binding(1) var<storage, read> right: array<vec4<{{ metric.word }}>>;
@group(0) @binding(2) var<storage, read> left_notes: array<u32>;
@group(0) @binding(3) var<storage, read> right_notes: array<u32>;
@group(0) @binding(4) var<storage, read> columns: array<vec2f>;
@group(0) @binding(5) var<storage, {{ "read" if rescuing else "read_write" }}> marks: array<u32>;
@group(0) @binding(6) var<storage, read_write> output: array<f32>;
@group(0) @binding(7) var<uniform> params: Params;

{{ tiles.declarations() }}
{% if metric.rescue %}

var<workgroup> marked: atomic<u32>;
{% endif %}

{% set rescue = metric if rescuing else metric.rescue %}
{% if rescue %}
fn needs_rescue(distance: f32, notes: u32) -> bool {
    return {{ rescue.needed_when }};
}

{% endif %}
@compute @workgroup_size({{ tile.down * tile.across }})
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
{% if rescuing %}
    if marks[group] == 0u {
        return;
    }
{% elif metric.rescue %}
    if thread == 0u {
        atomicStore(&marked, 0u);
    }
    var out_of_range = false;
{% endif %}

{{ tiles.run() }}
{{ tiles.own_columns() }}
{% call(results) tiles.each_row() %}
        let places = row_places(row);
        let start = params.offset + places.start;
{% if rescuing %}
{% for column, distance, notes in results %}
        if is_stored(places, {{ column }}) && needs_rescue(output[start + {{ column }}], {{ notes }}) {
            output[start + {{ column }}] = {{ distance }};
        }
{% endfor %}
{% else %}
        if is_stored(places, {{ results[0][0] }}) && is_stored(places, {{ results[-1][0] }}) {
{% for column, distance, _ in results %}
            output[start + {{ column }}] = {{ distance }};
{% endfor %}
        } else {
{% for column, distance, _ in results %}
            if is_stored(places, {{ column }}) { output[start + {{ column }}] = {{ distance }}; }
{% endfor %}
        }
{% endif %}
{% for _, distance, notes in results if metric.rescue %}
        out_of_range |= needs_rescue({{ distance }}, {{ notes }});
{% endfor %}
{% endcall %}
{% if metric.rescue %}

    if out_of_range {
        atomicStore(&marked, 1u);
    }
    workgroupBarrier();
    if thread == 0u {
        marks[group] = atomicLoad(&marked);
    }
{% endif %}
}
