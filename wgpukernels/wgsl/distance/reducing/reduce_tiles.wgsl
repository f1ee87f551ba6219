// Reduces distances as the tile loop computes them, so that they are never stored.
//
// A workgroup takes {{ tiling.tile.height }} rows against `params.track_cells` tiles in turn, with {{ tiling.tile.stage_bytes }} bytes of workgroup memory. A thread's
// columns of each tile are one cell of its track. It sets `redo` if some distance needs the formula's rescue.
{% import "distance/reducing/lib/tracks.wgsl" as tracks %}
{% import "metrics/lib/formula.wgsl" as formulas %}
{% import "tiles/lib/tile_loop.wgsl" as tile_loop %}
{% import "tiles/lib/loop/panels.wgsl" as panels %}
{% import "tiles/lib/loop/rows.wgsl" as rows %}
{% set form, rescue = tiling.formula.form, tiling.formula.rescue %}
{% include "lib/row_stats.wgsl" %}
{{ tracks.declare(reduction, term, tiling.grouping) }}
{{ panels.declare_left(form) }}
{{ rows.declare(format, aligned) if tiling.tile.reads_rows else panels.declare_right(form) }}
{{ tile_loop.declare(tiling) }}
{{ formulas.define_needs_rescue(rescue) }}
var<storage, read_write> redo: array<atomic<u32>>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_number(id);
    if group >= params.groups {
        return;
    }
    let tile_row = tile_of(group).x;
    let first_tile = tile_of(group).y * params.track_cells;
{{ tile_loop.declare_row_states(tiling, "totals", "Total") }}
{% if rescue %}
    var rows_stats = 0u;
    for (var row = 0u; row < HEIGHT; row++) {
        rows_stats |= left_stats[tile_row * HEIGHT + row];
    }
{% endif %}
    for (var turn = 0u; turn < params.track_cells; turn++) {
        let tile_column = first_tile + turn;
{% if tiling.tile.reads_rows %}
{{ rows.begin_tile("table") }}
{% endif %}
{{ tile_loop.run(tiling, "1u" if tiling.short_words else "params.steps") }}
{% call(group) tile_loop.each_group(tiling) %}
{{ tracks.load_cell(term, tiling.grouping, group.columns[0].number) }}
{% if rescue %}
        // Only rows with extreme values can need a rescue.
        let has_extremes = ((rows_stats | {{ group.columns | map(attribute="stats") | join(" | ") }}) & (HAS_HUGE | HAS_TINY)) != 0u;
{% endif %}
{% call(columns) tile_loop.each_row(tiling, group) %}
{% if rescue %}
        if has_extremes {
            if (row < params.end_row) & (false{% for column in columns %} | needs_rescue({{ column.distance }}, row_stats, {{ column.stats }}){% endfor %}) {
                atomicStore(&redo[0], 1u);
            }
        }
{% endif %}
{{ tracks.take_cell(term, tile_loop.row_state("totals"), columns | map(attribute="distance") | list) -}}
{% endcall %}
{% endcall %}
        workgroupBarrier();
    }
}
