// The product of two `Matrix` operands, left transposed times right: see `factorization/products.py`.
//
// A workgroup takes one {{ tiling.tile.height }} x {{ tiling.tile.width }} tile, with {{ tiling.tile.stage_bytes }} bytes of workgroup memory, or a patch of tiles on matrix units.
// It sums one split of the depth, and each split has an output matrix of its own.
//
// Endings:
//   store   writes the product
//   add     adds it to the output
//   divide  writes `dividend` over the product, which is first raised to `params.floor`
{% import "tiles/lib/tile_loop.wgsl" as tile_loop %}
{{ tile_loop.enable(tiling) -}}
{% include "lib/float.wgsl" %}
{% include "lib/row_stats.wgsl" %}
var<storage, read> left: array<vec4f>;
var<storage, read> right: array<vec4f>;
{% if ending == "divide" %}
var<storage, read> dividend: array<vec4f>;
{% endif %}
var<storage, read_write> output: array<vec4f>;

{{ tile_loop.declare(tiling) }}
var<private> first_step: u32;

// Past the matrix's edge these read its last values again, for results that are never stored.
fn load_left(tile: u32, step: u32, place: u32) -> vec4f {
    const QUADS = HEIGHT / 4u;
    let quad = min(tile * QUADS + place % QUADS, params.rows / 4u - 1u);
    return left[((first_step + step) * STEP + place / QUADS) * params.left_stride + quad];
}

fn load_right(tile: u32, step: u32, place: u32) -> vec4f {
    const QUADS = WIDTH / 4u;
    let quad = min(tile * QUADS + place % QUADS, params.columns / 4u - 1u);
    return right[((first_step + step) * STEP + place / QUADS) * params.right_stride + quad];
}

fn store(split: u32, row: u32, quad: u32, sum: vec4f) {
    if row < params.rows && quad < params.columns / 4u {
        let at = (split * params.rows + row) * (params.columns / 4u) + quad;
{% if ending == "divide" %}
        output[at] = dividend[at] / max(sum, vec4f(params.floor));
{% else %}
        output[at] {{ "+=" if ending == "add" else "=" }} sum;
{% endif %}
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32{{ tile_loop.more_builtins(tiling) }}) {
    let group = group_number(id);
    if group >= params.groups {
        return;
    }
    let tile_column = group % params.patch_columns * {{ tiling.patch[1] }}u;
    let tile_row = group / params.patch_columns % params.patch_rows * {{ tiling.patch[0] }}u;
    let split = group / params.patch_columns / params.patch_rows;
    first_step = split * params.split_steps;
    let steps = min(params.split_steps, params.steps - split * params.split_steps);

{{ tile_loop.run(tiling, "steps") }}
{% call(row, quad, sums) tile_loop.each_quad(tiling) %}
        store(split, {{ row }}, {{ quad }}, {{ sums }});
{% endcall %}
}
