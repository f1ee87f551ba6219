// Writes the distances from a few queries to many rows into one window of a matrix, by the streaming loop.
// With `flag_not_finite`, every pair that holds NaN or inf gets NaN.
//
// A workgroup takes {{ shape.slots }} rows and {{ shape.queries }} queries, with up to 13 KiB of workgroup memory.
{% import "tiles/lib/stream.wgsl" as stream %}
{% include "lib/placement.wgsl" %}
var<storage, read_write> output: array<f32>;

const FLAG_NOT_FINITE = {{ flag_not_finite | lower }};

fn row_at(slot: u32) -> u32 {
    return first_slot + slot;
}

fn emit(query: u32, slot: u32, distance: f32, stats: u32) {
    let places = row_places(query);
    if is_stored(places, row_at(slot)) {
        let flagged = FLAG_NOT_FINITE & ((stats & NOT_FINITE) != 0u);
        output[params.offset + places.start + row_at(slot)] = nan_if(flagged, distance);
    }
}

{{ stream.entry_point(formula, format, shape) }}
