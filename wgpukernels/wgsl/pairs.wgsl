// All-pairs distances, for cdist and pdist.
//
// A workgroup computes one {{ tile.height }} x {{ tile.width }} tile in registers, staging {{ tile.step }} features of each operand
// at a time in workgroup memory ({{ tile.step * (tile.height + tile.width) // 128 }} KiB), and stores the pairs that fall in the output window.
//
// A metric whose products may leave float32's range marks the tiles where they did. Its `rescue`
// metric then runs on the same grid, computes those tiles with scaling, and replaces the spoilt pairs.
//
// If `gated`, it takes only the tiles that expand.wgsl declined.
{% import "lib/tile_loop.wgsl" as tiles with context %}
{% import "lib/matrix_tile.wgsl" as matrix %}
{% include "lib/params.wgsl" %}
{% include "lib/float.wgsl" %}
{% include "lib/notes.wgsl" %}
{% include "lib/placement.wgsl" %}
@group(0) @binding(0) var<storage, read> left: array<vec4<{{ metric.word }}>>;
@group(0) @binding(1) var<storage, read> right: array<vec4<{{ metric.word }}>>;
@group(0) @binding(2) var<storage, read> left_notes: array<u32>;
@group(0) @binding(3) var<storage, read> right_notes: array<u32>;
@group(0) @binding(4) var<storage, read> columns: array<vec2f>;
{% if gated %}
@group(0) @binding(5) var<storage, read> declined: array<u32>;
{% endif %}
@group(0) @binding({{ 5 + gated }}) var<storage, {{ "read" if rescuing else "read_write" }}> marks: array<u32>;
@group(0) @binding({{ 6 + gated }}) var<storage, read_write> output: array<f32>;
@group(0) @binding({{ 7 + gated }}) var<uniform> params: Params;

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
{% call matrix.entry_point(tile.down * tile.across) %}
{% if gated %}
    if declined[group] == 0u {
        if thread == 0u {
            marks[group] = 0u;
        }
        return;
    }
{% endif %}
{% if rescuing %}
    if marks[group] == 0u {
        return;
    }
{% endif %}
{% endcall %}

fn fill_tile(group: u32, tile_row: u32, tile_column: u32, thread: u32) {
{% if metric.rescue %}
    if thread == 0u {
        atomicStore(&marked, 0u);
    }
    var out_of_range = false;
{% endif %}

{{ tiles.run() }}
{{ tiles.own_columns() }}
{% call(results) tiles.each_row() %}
{% if rescuing %}
        let places = row_places(row);
        let start = params.offset + places.start;
{% for column, distance, notes in results %}
        if is_stored(places, {{ column }}) && needs_rescue(output[start + {{ column }}], {{ notes }}) {
            output[start + {{ column }}] = {{ distance }};
        }
{% endfor %}
{% else %}
{{ matrix.store(results) }}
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
