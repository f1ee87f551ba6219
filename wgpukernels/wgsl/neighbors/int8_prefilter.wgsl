// A prefilter on rows quantized to int8, whose products are exact and four to an instruction.
// Like prefilter.wgsl, it writes a lower bound on the distances of each group of {{ tiling.tile.thread_columns | length }} rows, or NaN.
//
// A workgroup takes one {{ tiling.tile.height }} x {{ tiling.tile.width }} tile, with {{ tiling.tile.stage_bytes }} bytes of workgroup memory.
//
// With q and x within e and f of their quantized rows Q and X:
//   |q - x| >= |Q - X| - e - f, by the triangle inequality
//   q.x <= Q.X + (|Q| + e) f + e |X|, by Cauchy and Schwarz
{% import "tiles/lib/tile_loop.wgsl" as tile_loop %}
{% import "tiles/lib/loop/panels.wgsl" as panels %}
{% import "tiles/lib/loop/results.wgsl" as results %}
{% import "neighbors/lib/groups.wgsl" as groups %}
{% include "lib/float.wgsl" %}
{% include "lib/row_stats.wgsl" %}
{% include "lib/quantized.wgsl" %}
{{ panels.declare(tiling.formula.form) }}
{{ tile_loop.declare(tiling) }}
var<storage, read_write> minima: array<f32>;

// `worst` has the largest square and error of the group's rows.
fn gap(least: f32, query: Quantized, worst: Quantized) -> f32 {
    let square = least + query.square - params.slack * (query.square + worst.square);
    return max(sqrt(max(square - UNDERFLOW, 0.0)) - (query.error + worst.error), 0.0);
}

fn product_error(query: Quantized, worst: Quantized) -> f32 {
    return (sqrt(query.square) + query.error) * worst.error + query.error * sqrt(worst.square) + UNDERFLOW;
}

fn conclude(least: f32, query: Quantized, worst: Quantized) -> f32 {
    let apart = gap(least, query, worst);
    return {{ conclude }};
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
{{ groups.enter() }}
{{ tile_loop.run(tiling) }}
{{ results.own_columns(tiling.tile) }}
    var worst = Quantized();
{% for c in tiling.tile.thread_columns %}
    worst.square = max(worst.square, column_stats{{ c }}.square);
    worst.error = max(worst.error, column_stats{{ c }}.error);
    worst.flags |= column_stats{{ c }}.flags;
{% endfor %}
{% call results.each_row(tiling) %}
{{ groups.find_least(tiling.tile) }}
        let bound = nan_if((row_stats.flags | worst.flags) != 0u, conclude(least, row_stats, worst));
{{ groups.store("bound") -}}
{% endcall %}
}
