// Scores each query's own candidates by the streaming loop, and writes them as entries. `numbers` has
// `params.candidates` rows for one query after another, and NONE pads a short list. If `gathered`, the chunk
// holds those rows in that order. Otherwise it is one page of an index, from row `params.first_index`.
//
// A workgroup takes {{ shape.slots }} rows of one query, with up to 13 KiB of workgroup memory.
{% import "tiles/lib/stream.wgsl" as stream %}
var<storage, read> numbers: array<u32>;
var<storage, read_write> entries: array<vec2u>;

fn place_of(slot: u32) -> u32 {
    return first_query * params.candidates + min(first_slot + slot, params.candidates - 1u);
}

fn row_at(slot: u32) -> u32 {
    return {{ "place_of(slot)" if gathered else "numbers[place_of(slot)] - params.first_index" }};
}

fn emit(query: u32, slot: u32, distance: f32, stats: u32) {
    let key = select(key_of(bitcast<u32>(distance)), SUSPECT_KEY, (stats & NOT_FINITE) != 0u);
    let number = numbers[place_of(slot)];
    if first_slot + slot < params.candidates && (number == NONE || row_at(slot) < params.rows) {
        entries[place_of(slot)] = select(vec2u(key, number), EMPTY, number == NONE);
    }
}

{{ stream.entry_point(formula, format, shape) }}
