// Redoes the pairs whose sums left float32's range in pairs.wgsl, by a formula that scales them.
//
// A workgroup takes one {{ tiling.tile.height }} x {{ tiling.tile.width }} tile, with {{ tiling.tile.stage_bytes }} bytes of workgroup memory.
// It runs on the grid of pairs.wgsl, and leaves at once unless that marked its tile.
{% import "metrics/lib/formula.wgsl" as formulas %}
{% import "tiles/lib/tile_loop.wgsl" as tile_loop %}
{% import "tiles/lib/loop/panels.wgsl" as panels %}
{% import "tiles/lib/loop/results.wgsl" as results %}
{% import "tiles/lib/matrix_tile.wgsl" as matrix %}
{% include "lib/float.wgsl" %}
{% include "lib/row_stats.wgsl" %}
{% include "lib/placement.wgsl" %}
{{ panels.declare(tiling.formula.form) }}
{{ tile_loop.declare(tiling) }}
var<storage, read> marks: array<u32>;
var<storage, read_write> output: array<f32>;

{{ formulas.define_needs_rescue(tiling.formula) }}
{% call matrix.entry_point() %}
    if marks[group] == 0u {
        return;
    }
{% endcall %}

fn fill_tile(group: u32, tile_row: u32, tile_column: u32, thread: u32) {
{{ tile_loop.run(tiling) }}
{{ results.own_columns(tiling.tile) }}
{% call results.each_row(tiling) %}
        let places = row_places(row);
        let start = params.offset + places.start;
{% for c in tiling.tile.thread_columns %}
        if is_stored(places, column{{ c }}) && needs_rescue(output[start + column{{ c }}], row_stats | column_stats{{ c }}) {
            output[start + column{{ c }}] = distance{{ c }};
        }
{% endfor %}
{% endcall %}
}
