// Scores each query's own candidates by the streaming loop, and writes them as entries. The rows are those of
// the finer copy, `params.candidates` for one query after another, and `numbers` says which they are.
//
// A workgroup takes {{ shape.slots }} rows of one query, with up to 13 KiB of workgroup memory.
{% import "tiles/lib/stream.wgsl" as stream %}
var<storage, read> numbers: array<u32>;
var<storage, read_write> entries: array<vec2u>;

fn row_at(slot: u32) -> u32 {
    return first_query * params.candidates + min(first_slot + slot, params.candidates - 1u);
}

fn emit(query: u32, slot: u32, distance: f32, stats: u32) {
    let key = select(key_of(bitcast<u32>(distance)), SUSPECT_KEY, (stats & NOT_FINITE) != 0u);
    if first_slot + slot < params.candidates {
        entries[row_at(slot)] = vec2u(key, numbers[row_at(slot)]);
    }
}

{{ stream.entry_point(formula, format, shape) }}
