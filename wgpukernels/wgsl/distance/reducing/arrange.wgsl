// Deals a chunk's columns out to tracks, in cells that each hold columns of one group. distance/reducing/tracks.py
// explains the arrangement. A thread takes one cell, with no workgroup memory.
{% include "distance/reducing/lib/cells.wgsl" %}
// Each group's first place in the sorted order, first cell and label. One more entry has the ends.
var<storage, read> runs: array<u32>;
{% if is_permuted %}
var<storage, read> order: array<u32>;
{% endif %}
{% if has_values %}
var<storage, read> values: array<u32>;
{% endif %}
var<storage, read_write> table: array<u32>;

const THREADS = {{ threads }}u;
const SIZE = {{ grouping.size }}u;
const SPACING = {{ grouping.spacing }}u;

// The last run that starts at or before this cell.
fn run_of(cell: u32) -> u32 {
    var low = 0u;
    var high = params.runs;
    while high - low > 1u {
        let middle = (low + high) / 2u;
        let is_after = runs[3u * middle + 1u] > cell;
        low = select(middle, low, is_after);
        high = select(high, middle, is_after);
    }
    return low;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let number = group_number(id) * THREADS + thread;
    if number >= params.slots / SIZE {
        return;
    }
    let tile = number / SPACING;
    let turn = tile % params.track_cells;
    let track = tile / params.track_cells * SPACING + number % SPACING;
    let cell = track * params.track_cells + turn;
    let run = run_of(cell);
    let end = runs[3u * run + 3u];
    let first = min(runs[3u * run] + (cell - runs[3u * run + 1u]) * SIZE, end);
    let count = min(end - first, SIZE);
    let ends_segment = count > 0u && (first + count == end || turn + 1u == params.track_cells);

    let first_slot = tile * SPACING * SIZE + number % SPACING;
    let at = cell_words(first_slot, SIZE, SPACING);
    table[at] = count | select(0u, ENDS_SEGMENT, ends_segment);
    table[at + 1u] = track + run;
    for (var c = 0u; c < SIZE; c++) {
        // A slot that is left over repeats the group's last column, so that every slot can be read.
        let place = min(first + c, end - 1u);
        let column = {{ "order[place]" if is_permuted else "place" }};
        table[first_slot + c * SPACING] = column;
{% if has_values %}
        table[params.slots + first_slot + c * SPACING] = values[params.values_offset + column];
{% endif %}
    }
}
