// A prefilter on rows quantized to int8, whose products are exact and four to an instruction.
// Like prefilter.wgsl, it writes a lower bound on the distances of each group of {{ tiling.grouping.size }} rows, or NaN.
//
// A workgroup takes one {{ tiling.tile.height }} x {{ tiling.tile.width }} tile, with {{ tiling.tile.stage_bytes }} bytes of workgroup memory, or a patch of tiles on matrix units.
{% import "tiles/lib/tile_loop.wgsl" as tile_loop %}
{% import "tiles/lib/loop/panels.wgsl" as panels %}
{% import "neighbors/lib/groups.wgsl" as groups %}
{% import "neighbors/lib/int8_bounds.wgsl" as bounds %}
{% import "neighbors/lib/reachability.wgsl" as reachability %}
{{ tile_loop.enable(tiling) -}}
{% include "lib/float.wgsl" %}
{% include "lib/row_stats.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "lib/quantized.wgsl" %}
{{ panels.declare(tiling.formula.form) }}
{{ tile_loop.declare(tiling, groups.first_tile()) }}
{{ bounds.declare(conclude, masked) }}
{{ reachability.declare_tags() if is_across }}
var<storage, read_write> minima: array<f32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32{{ tile_loop.more_builtins(tiling) }}) {
{{ tile_loop.enter(groups.first_tile()) }}
{{ tile_loop.run(tiling) }}
{% call(group) tile_loop.each_group(tiling) %}
{{ bounds.merge_stats(group, masked) }}
{{ reachability.load_tags(group) if is_across }}
{% call(columns) tile_loop.each_row(tiling, group) %}
{% if is_across %}
{% call(distance) reachability.find_reach(columns) %}conclude({{ distance }}, row_stats, worst){% endcall %}
{{ groups.store(group, "nan_if((row_stats.flags | worst.flags) != 0u, reach)") -}}
{% else %}
{{ bounds.store(group, columns, masked) -}}
{% endif %}
{% endcall %}
{% endcall %}
}
