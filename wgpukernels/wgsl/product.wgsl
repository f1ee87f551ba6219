// The product of two `Matrix` operands, left transposed times right: see `factorization/products.py`.
//
// A workgroup takes one {{ tile.height }} x {{ tile.width }} tile over one split of the depth, with {{ tile.step * (tile.height + tile.width) // 128 }} KiB of workgroup memory.
// Each split has an output matrix of its own.
//
// Endings:
//   store   writes the product
//   add     adds it to the output
//   divide  writes `dividend` over the product, which is first raised to `params.floor`
{% set loads_itself = true %}
{% import "lib/tile_loop.wgsl" as tiles with context %}
{% include "lib/params.wgsl" %}
{% include "lib/float.wgsl" %}
{% include "lib/notes.wgsl" %}
@group(0) @binding(0) var<storage, read> left: array<vec4f>;
@group(0) @binding(1) var<storage, read> right: array<vec4f>;
@group(0) @binding(2) var<storage, read> dividend: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;
@group(0) @binding(4) var<uniform> params: Params;

{{ tiles.declarations() }}
var<private> first_step: u32;

// Past the matrix's edge this reads its last values again, for results that are never stored.
{% for name, quads, size in (("left", tile.height // 4, "rows"), ("right", tile.width // 4, "columns")) %}
fn load_{{ name }}(tile: u32, step: u32, place: u32) -> vec4f {
    let quad = min(tile * {{ quads }}u + place % {{ quads }}u, params.{{ size }} / 4u - 1u);
    return {{ name }}[((first_step + step) * {{ tile.step }}u + place / {{ quads }}u) * params.{{ name }}_stride + quad];
}

{% endfor %}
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

@compute @workgroup_size({{ tile.down * tile.across }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_number(id);
    if group >= params.groups {
        return;
    }
    let tile_column = group % params.tile_columns;
    let tile_row = group / params.tile_columns % params.tile_rows;
    let split = group / params.tile_columns / params.tile_rows;
    first_step = split * params.split_steps;
    let steps = min(params.split_steps, params.steps - split * params.split_steps);

{{ tiles.run() }}
{% call(cell, row, quad) tiles.each_quad() %}
    store(split, tile_row * HEIGHT + {{ row }}, tile_column * (WIDTH / 4u) + {{ quad }}, sum{{ cell }});
{% endcall %}
}
