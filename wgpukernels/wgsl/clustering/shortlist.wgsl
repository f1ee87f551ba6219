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
{% set columns = tiling.tile.thread_columns %}
{{ panels.declare(tiling.formula.form) }}
{{ tile_loop.declare(tiling) }}
var<storage, read_write> shortlists: array<u32>;

// By Cauchy and Schwarz, |x|² + |c|² - 2x.c is off by at most x + y |c|. `worst` has the largest norm of the group's
// centres, and their largest error as a share of the norm.
fn square_error(row: Sizes, worst: vec2f) -> vec2f {
    let slope = 2.0 * (row.error + (row.norm + row.error) * worst.y) + params.slack * worst.x;
    return vec2f(params.slack * row.square + params.noise + UNDERFLOW, slope);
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
    var worst = vec2f();
{% for c in columns %}
    worst = max(worst, vec2f(column_stats{{ c }}.norm, column_stats{{ c }}.error / max(column_stats{{ c }}.norm, UNDERFLOW)));
{% endfor %}
{% call results.each_row(tiling) %}
        let error = square_error(row_stats, worst);
        var least = FAR;
        var reach = FAR;
{% for c in columns %}
        let low{{ c }} = fma(-error.y, column_stats{{ c }}.norm, distance{{ c }});
        least = min(least, low{{ c }});
        reach = min(reach, fma(error.y, column_stats{{ c }}.norm, distance{{ c }}));
{% endfor %}
        reach += 2.0 * error.x;
        var word = magnitude(max(least + row_stats.square - error.x, 0.0)) & ~255u;
{% for c in columns %}
        word |= select(0u, {{ 2 ** c }}u, low{{ c }} <= reach);
{% endfor %}
        if row < params.rows {
            shortlists[(tile_column * params.rows + row) * ACROSS + across] = word;
        }
{% endcall %}
}
