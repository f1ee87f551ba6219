// A prefilter on rows quantized to int8, whose products are exact and four to an instruction.
// Like prefilter.wgsl, it writes a lower bound on the distances of each group of {{ tiling.tile.thread_columns | length }} rows, or NaN.
//
// A workgroup takes one {{ tiling.tile.height }} x {{ tiling.tile.width }} tile, with {{ tiling.tile.stage_bytes }} bytes of workgroup memory.
{% import "tiles/lib/tile_loop.wgsl" as tile_loop %}
{% import "tiles/lib/loop/panels.wgsl" as panels %}
{% import "tiles/lib/loop/results.wgsl" as results %}
{% import "neighbors/lib/groups.wgsl" as groups %}
{% import "neighbors/lib/int8_bounds.wgsl" as bounds %}
{% include "lib/float.wgsl" %}
{% include "lib/row_stats.wgsl" %}
{% include "lib/quantized.wgsl" %}
{{ panels.declare(tiling.formula.form) }}
{{ tile_loop.declare(tiling) }}
{{ bounds.declare(conclude, masked) }}
var<storage, read_write> minima: array<f32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
{{ groups.enter() }}
{{ tile_loop.run(tiling) }}
{{ results.own_columns(tiling.tile) }}
{{ bounds.merge_stats(tiling.tile, masked) }}
{% call results.each_row(tiling) %}
{{ bounds.store(tiling.tile, masked) -}}
{% endcall %}
}
