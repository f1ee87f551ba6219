// Narrows down the centres that assign.wgsl must score, by the tile loop. It writes a word for each row and each group
// of {{ tiling.grouping.size }} centres. The low byte has a bit for each centre that may be the group's nearest, and the rest is the high bits
// of a lower bound on their square distances.
//
// A workgroup takes one {{ tiling.tile.height }} x {{ tiling.tile.width }} tile, with {{ tiling.tile.stage_bytes }} bytes of workgroup memory, or a patch of tiles on matrix units.
{% import "tiles/lib/tile_loop.wgsl" as tile_loop %}
{% import "tiles/lib/loop/panels.wgsl" as panels %}
{{ tile_loop.enable(tiling) -}}
{% include "lib/float.wgsl" %}
{% include "lib/row_stats.wgsl" %}
{% include "lib/sizes.wgsl" %}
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
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32{{ tile_loop.more_builtins(tiling) }}) {
{{ tile_loop.enter() }}
{{ tile_loop.run(tiling) }}
{% call(group) tile_loop.each_group(tiling) %}
    var worst = vec2f();
{% for column in group.columns %}
    worst = max(worst, vec2f({{ column.stats }}.norm, {{ column.stats }}.error / max({{ column.stats }}.norm, UNDERFLOW)));
{% endfor %}
{% call(columns) tile_loop.each_row(tiling, group) %}
        let error = square_error(row_stats, worst);
        var least = FAR;
        var reach = FAR;
{% for column in columns %}
        let low{{ loop.index0 }} = fma(-error.y, {{ column.stats }}.norm, {{ column.distance }});
        least = min(least, low{{ loop.index0 }});
        reach = min(reach, fma(error.y, {{ column.stats }}.norm, {{ column.distance }}));
{% endfor %}
        reach += 2.0 * error.x;
        var word = magnitude(max(least + row_stats.square - error.x, 0.0)) & ~255u;
{% for column in columns %}
        word |= select(0u, {{ 2 ** loop.index0 }}u, low{{ loop.index0 }} <= reach);
{% endfor %}
        if row < params.rows {
            shortlists[(tile_column * params.rows + row) * {{ group.per_tile }} + {{ group.place }}] = word;
        }
{% endcall %}
{% endcall %}
}
