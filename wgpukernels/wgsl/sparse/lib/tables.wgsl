// Each band of `params.band_queries` queries has a hash table of its columns, of 2^`params.table_bits` slots. A slot
// holds its column plus one, or 0. Slot s has row s of `dense`, with a value for each of the band's queries.
{% include "lib/hash.wgsl" %}

// A plain multiplication would pile up some evenly spaced columns.
fn first_probe(key: u32) -> u32 {
    return hashed(key) >> (32u - params.table_bits);
}

fn slot_in(band: u32, probe: u32) -> u32 {
    return (band << params.table_bits) + (probe & ((1u << params.table_bits) - 1u));
}
