// Counts each query's rows within a radius, by the streaming loop. Word 0 of `counts` is set if it meets NaN or inf.
//
// A workgroup takes {{ shape.slots }} rows and {{ shape.queries }} queries, with up to 13 KiB of workgroup memory.
{% import "tiles/lib/stream.wgsl" as stream %}
var<storage, read_write> counts: array<atomic<u32>>;

fn row_at(slot: u32) -> u32 {
    return first_slot + slot;
}

fn emit(query: u32, slot: u32, distance: f32, stats: u32) {
    if (stats & NOT_FINITE) != 0u {
        atomicStore(&counts[0], 1u);
    } else if query < params.end_row && row_at(slot) < params.rows && key_of(bitcast<u32>(distance)) <= params.radius_key {
        atomicAdd(&counts[params.first_count + query], 1u);
    }
}

{{ stream.entry_point(formula, format, shape) }}
