// The tile loop as a prefilter for assign.wgsl. For each row and each group of {{ tiling.tile.thread_columns | length }} centres it writes a word: the
// high bits of a lower bound on their square distances, and below them a bit for each that may be the group's nearest.
//
// A workgroup takes one {{ tiling.tile.height }} x {{ tiling.tile.width }} tile, with {{ tiling.tile.stage_bytes }} bytes of workgroup memory.
{% import "tiles/lib/tile_loop.wgsl" as tile_loop %}
{% import "tiles/lib/loop/panels.wgsl" as panels %}
{% import "tiles/lib/loop/results.wgsl" as results %}
{% include "lib/float.wgsl" %}
{% include "lib/row_stats.wgsl" %}
{% include "lib/sizes.wgsl" %}
{{ panels.declare(tiling.formula.form) }}
{{ tile_loop.declare(tiling) }}
var<storage, read_write> shortlists: array<u32>;

// The most that |x|² + |c|² - 2x.c can be off, by Cauchy and Schwarz. `worst` has the group's largest sizes.
fn square_error(row: Sizes, worst: Sizes) -> f32 {
    let product_error = row.error * worst.norm + (row.norm + row.error) * worst.error;
    return 2.0 * product_error + params.slack * (row.square + worst.norm * worst.norm) + params.noise + UNDERFLOW;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_number(id);
    if group >= params.groups {
        return;
    }
    let tile_row = tile_of(group).x;
    let tile_column = tile_of(group).y;
{{ tile_loop.run(tiling) }}
{{ results.own_columns(tiling.tile) }}
    var worst = Sizes();
{% for c in tiling.tile.thread_columns %}
    worst.norm = max(worst.norm, column_stats{{ c }}.norm);
    worst.error = max(worst.error, column_stats{{ c }}.error);
{% endfor %}
{% call results.each_row(tiling) %}
        var least = distance0;
{% for c in tiling.tile.thread_columns[1:] %}
        least = min(least, distance{{ c }});
{% endfor %}
        let error = square_error(row_stats, worst);
        let reach = least + 2.0 * error;
        var word = magnitude(max(least + row_stats.square - error, 0.0)) & ~255u;
{% for c in tiling.tile.thread_columns %}
        word |= select(0u, {{ 2 ** c }}u, distance{{ c }} <= reach);
{% endfor %}
        if row < params.rows {
            shortlists[(tile_column * params.rows + row) * ACROSS + across] = word;
        }
{% endcall %}
}
