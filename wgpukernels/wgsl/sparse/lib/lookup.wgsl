{% include "sparse/lib/tables.wgsl" %}
var<storage, read> tables: array<u32>;

// Gives NONE if no query of the band has the column. Along a run of probes, keys descend.
fn slot_of(band: u32, column: u32) -> u32 {
    var probe = first_probe(column + 1u);
    var key = tables[slot_in(band, probe)];
    while key > column + 1u {
        probe++;
        key = tables[slot_in(band, probe)];
    }
    return select(NONE, slot_in(band, probe), key == column + 1u);
}
