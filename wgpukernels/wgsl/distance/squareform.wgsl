// Moves a block of a symmetric matrix between its square and condensed forms, as raw words.
//
// A workgroup takes 16 x 16 items, so that mirrored reads share cache lines. It uses no workgroup memory.
// `source` holds whole rows from `params.source_row` on. The block starts at (`params.top`, `params.left`).
//
// Modes: `condense` and `expand` write the block; `verify` compares a square with the expansion of its
// own upper half, and raises one flag for asymmetry and one for a non-zero diagonal.
{% include "lib/float.wgsl" %}
{% include "lib/placement.wgsl" %}
var<storage, read> source: array<u32>;
{% if mode == "verify" %}
var<storage, read> square: array<u32>;
var<storage, read_write> faults: array<atomic<u32>>;
{% else %}
var<storage, read_write> output: array<u32>;
{% endif %}

const SIDE = 16u;

// The place in `source` of the pair (i, j), where i < j.
fn source_place(i: u32, j: u32) -> u32 {
    let row = i - params.source_row;
{% if mode == "condense" %}
    return row * params.points + j;
{% else %}
    return row * (params.points - params.source_row - 1u) - row * (row - 1u) / 2u + (j - i - 1u);
{% endif %}
}

fn differ(a: u32, b: u32) -> bool {
    let as_floats = (a & ~SIGN_BIT) > INF_BITS || (a != b && ((a | b) & ~SIGN_BIT) != 0u);
    return select(a != b, as_floats, params.item_words == 1u);
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_number(id);
    let across = (params.columns + SIDE - 1u) / SIDE;
    let row = params.first_row + group / across * SIDE + thread / SIDE;
    let column = group % across * SIDE + thread % SIDE;
    let places = row_places(row);
    if group >= params.groups || !is_stored(places, column) {
        return;
    }
    let i = params.top + row;
    let j = params.left + column;
    let read_at = params.source_offset + source_place(min(i, j), max(i, j)) * params.item_words;
    let write_at = params.offset + (places.start + column) * params.item_words;
    for (var k = 0u; k < params.item_words; k++) {
        var word = 0u;
        if i != j {
            word = source[read_at + k];
        }
{% if mode == "verify" %}
        if differ(square[write_at + k], word) {
            atomicStore(&faults[u32(i == j)], 1u);
        }
{% else %}
        output[write_at + k] = word;
{% endif %}
    }
}
