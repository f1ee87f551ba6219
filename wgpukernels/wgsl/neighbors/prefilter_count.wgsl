// Counts each query's rows within a radius, by the tile loop. Word 0 of `counts` is set if some count cannot be trusted.
//
// A workgroup takes one {{ tiling.tile.height }} x {{ tiling.tile.width }} tile, with {{ tiling.tile.stage_bytes }} bytes of workgroup memory.
{% import "tiles/lib/tile_loop.wgsl" as tile_loop %}
{% import "tiles/lib/loop/panels.wgsl" as panels %}
{% import "neighbors/lib/groups.wgsl" as groups %}
{% include "lib/float.wgsl" %}
{% include "lib/row_stats.wgsl" %}
{% include "lib/entries.wgsl" %}
{{ panels.declare(tiling.formula.form) }}
{{ tile_loop.declare(tiling) }}
var<storage, read_write> counts: array<atomic<u32>>;

{{ groups.declare_float32(tiling.formula, conclude) }}
fn is_hit(column: u32, distance: f32, row_stats: u32, column_stats: u32) -> bool {
    return (column < params.columns) & (key_of(bitcast<u32>(conclude(distance, row_stats, column_stats))) <= params.radius_key);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
{{ tile_loop.enter() }}
{{ tile_loop.run(tiling) }}
{% call(group) tile_loop.each_group(tiling) %}
{{ groups.merge_stats(group, tiling.formula.form) }}
{% call(columns) tile_loop.each_row(tiling, group) %}
        var count = 0u;
{% for column in columns %}
        count += u32(is_hit({{ column.number }}, {{ column.distance }}, row_stats, {{ column.stats }}));
{% endfor %}
        if ((row_stats | group_stats) & UNTRUSTED) != 0u {
            atomicStore(&counts[0], 1u);
        } else if count > 0u && row < params.rows {
            atomicAdd(&counts[params.first_count + row], count);
        }
{% endcall %}
{% endcall %}
}
