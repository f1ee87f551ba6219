// Reduces distances as the tile loop computes them, so that they are never stored.
//
// A workgroup takes {{ tiling.tile.height }} rows against `params.track_cells` tiles in turn, with {{ tiling.tile.stage_bytes }} bytes of workgroup memory. A thread's
// columns of each tile are one cell of its track. It sets `redo` if some distance needs the formula's rescue.
{% import "distance/reducing/lib/tracks.wgsl" as tracks %}
{% import "lib/chunk.wgsl" as chunk %}
{% import "metrics/lib/formula.wgsl" as formulas %}
{% import "tiles/lib/tile_loop.wgsl" as tile_loop %}
{% import "tiles/lib/loop/panels.wgsl" as panels %}
{% set form, rescue = tiling.formula.form, tiling.formula.rescue %}
{% include "lib/row_stats.wgsl" %}
{{ tracks.declare(reduction, term, tiling.grouping) }}
{{ panels.declare_left(form) }}
{% if tiling.tile.reads_rows %}
{{ chunk.declare(format, aligned) }}
// Where the four rows start that this thread loads for the current tile.
var<private> row_starts: vec4u;

// Nothing is known of a row that was not packed.
fn stats_of_column(column: u32) -> u32 {
    return HAS_HUGE;
}

fn load_right_rows(tile: u32, quad: u32, place: u32) -> array<vec4f, 4> {
    if 4u * quad >= params.dim {
        return array<vec4f, 4>();
    }
    return array({% for i in "xyzw" %}bitcast<vec4f>(source_quad(row_starts.{{ i }}, quad)), {% endfor %});
}
{% else %}
{{ panels.declare_right(form) }}
{% endif %}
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
    var totals = array<Total, {{ tile_loop.own_rows(tiling) }}>();
{% if rescue %}
    var rows_stats = 0u;
    for (var row = 0u; row < HEIGHT; row++) {
        rows_stats |= left_stats[tile_row * HEIGHT + row];
    }
{% endif %}
    for (var turn = 0u; turn < params.track_cells; turn++) {
        let tile_column = first_tile + turn;
{% if tiling.tile.reads_rows %}
        let first_slot = tile_column * WIDTH + thread / 2u % (WIDTH / 4u);
        row_starts = vec4u({% for i in range(4) %}source_start(table[first_slot + {{ i }}u * (WIDTH / 4u)]), {% endfor %});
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
{{ tracks.take_cell(term, "totals[own_row]", columns | map(attribute="distance") | list) -}}
{% endcall %}
{% endcall %}
        workgroupBarrier();
    }
}
