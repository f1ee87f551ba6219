// A screen by rows that round.wgsl made into bytes, whose products are exact and four to an instruction.
// Like screen.wgsl, it writes a lower bound on the distances of each group of {{ tile.width // tile.across }} rows, or NaN.
//
// A workgroup takes one {{ tile.height }} x {{ tile.width }} tile, with {{ tile.step * (tile.height + tile.width) // 128 }} KiB of workgroup memory.
//
// With q and x within e and f of their rounded rows Q and X:
//   |q - x| >= |Q - X| - e - f, by the triangle inequality
//   q.x <= Q.X + (|Q| + e) f + e |X|, by Cauchy and Schwarz
{% set note_type = "Rounded" %}
{% import "lib/tile_loop.wgsl" as tiles with context %}
{% import "lib/screen_tile.wgsl" as groups %}
{% include "lib/params.wgsl" %}
{% include "lib/float.wgsl" %}
{% include "lib/notes.wgsl" %}
{% include "lib/rounded.wgsl" %}
@group(0) @binding(0) var<storage, read> left: array<vec4u>;
@group(0) @binding(1) var<storage, read> right: array<vec4u>;
@group(0) @binding(2) var<storage, read> left_notes: array<Rounded>;
@group(0) @binding(3) var<storage, read> right_notes: array<Rounded>;
@group(0) @binding(5) var<storage, read_write> output: array<f32>;
@group(0) @binding(6) var<uniform> params: Params;

{{ tiles.declarations() }}
// `worst` has the largest square and error of the group's rows.
fn gap(least: f32, query: Rounded, worst: Rounded) -> f32 {
    let square = least + query.square - params.slack * (query.square + worst.square);
    return max(sqrt(max(square - UNDERFLOW, 0.0)) - (query.error + worst.error), 0.0);
}

fn product_error(query: Rounded, worst: Rounded) -> f32 {
    return (sqrt(query.square) + query.error) * worst.error + query.error * sqrt(worst.square) + UNDERFLOW;
}

fn conclude(least: f32, query: Rounded, worst: Rounded) -> f32 {
    let apart = gap(least, query, worst);
    return {{ conclude }};
}

@compute @workgroup_size({{ tile.down * tile.across }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
{{ groups.enter() }}
{{ tiles.run() }}
{{ tiles.own_columns() }}
    var worst = Rounded();
{% for c in range(tile.width // tile.across) %}
    worst.square = max(worst.square, column_note{{ c }}.square);
    worst.error = max(worst.error, column_note{{ c }}.error);
    worst.flags |= column_note{{ c }}.flags;
{% endfor %}
{% call(results) tiles.each_row() %}
{% set first_column, first_distance, _ = results[0] %}
        var least = {{ first_distance }};
        if {{ results[-1][0] }} < params.columns {
{% for _, distance, _ in results[1:] %}
            least = min(least, {{ distance }});
{% endfor %}
        } else {
{% for column, distance, _ in results[1:] %}
            least = select(least, min(least, {{ distance }}), {{ column }} < params.columns);
{% endfor %}
        }
        let bound = select(from_bits(NAN_BITS), conclude(least, row_note, worst), (row_note.flags | worst.flags) == 0u);
{{ groups.store("bound", first_column) -}}
{% endcall %}
}
