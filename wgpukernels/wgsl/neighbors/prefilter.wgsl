// The tile loop as a prefilter for exact search. For each query and each group of {{ tiling.grouping.size }} rows it writes the least
// distance, or NaN where that cannot be trusted. A query's k nearest rows lie in its k nearest groups.
// If it `is_across` components, it writes the least mutual reachability of the rows in other components.
//
// A workgroup takes one {{ tiling.tile.height }} x {{ tiling.tile.width }} tile, with {{ tiling.tile.stage_bytes }} bytes of workgroup memory, or a patch of tiles on matrix units.
{% import "tiles/lib/tile_loop.wgsl" as tile_loop %}
{% import "tiles/lib/loop/panels.wgsl" as panels %}
{% import "neighbors/lib/groups.wgsl" as groups %}
{% import "neighbors/lib/reachability.wgsl" as reachability %}
{{ tile_loop.enable(tiling) -}}
{% include "lib/float.wgsl" %}
{% include "lib/row_stats.wgsl" %}
{% include "lib/entries.wgsl" %}
{{ panels.declare(tiling.formula.form) }}
{{ tile_loop.declare(tiling, groups.first_tile()) }}
var<storage, read_write> minima: array<f32>;

{{ reachability.declare_tags() if is_across }}
{{ groups.declare_float32(tiling.formula, conclude) }}
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32{{ tile_loop.more_builtins(tiling) }}) {
{{ tile_loop.enter(groups.first_tile()) }}
{{ tile_loop.run(tiling) }}
{% call(group) tile_loop.each_group(tiling) %}
{{ groups.merge_stats(group, tiling.formula.form) }}
{{ reachability.load_tags(group) if is_across }}
{% call(columns) tile_loop.each_row(tiling, group) %}
{{ groups.find_least(columns) }}
        least = conclude(least, row_stats{{ tiling.formula.form.flag_word }}, group_stats);
        let stats = row_stats{{ tiling.formula.form.flag_word }} | group_stats;
        let suspect = (stats & UNTRUSTED) != 0u{{ " || may_have_underflowed(least, stats)" if tiling.formula.rescue }};
{% if is_across %}
{% call(distance) reachability.find_reach(columns) %}conclude({{ distance }}, row_stats{{ tiling.formula.form.flag_word }}, group_stats){% endcall %}
        least = reach;
{% endif %}
{{ groups.store(group, "nan_if(suspect, least)") -}}
{% endcall %}
{% endcall %}
}
