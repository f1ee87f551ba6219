// Spreads bands of queries over their own columns. With `claims` it puts the columns in the tables, and otherwise
// the values in `dense`. Both start as zeros.
//
// A workgroup takes one query, with no workgroup memory.
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
var<storage, read> structure: array<u32>;
{% if claims %}
{% include "sparse/lib/tables.wgsl" %}
var<storage, read_write> tables: array<atomic<u32>>;

// The larger key keeps a slot, and the other moves on. So the table does not depend on timing.
fn claim(band: u32, column: u32) {
    var key = column + 1u;
    for (var probe = first_probe(key); key != 0u; probe++) {
        let held = atomicMax(&tables[slot_in(band, probe)], key);
        key = select(min(held, key), 0u, held == key);
    }
}
{% else %}
{% include "sparse/lib/lookup.wgsl" %}
var<storage, read> prepared: array<u32>;
var<storage, read_write> dense: array<u32>;
{% endif %}

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let query = group_number(id);
    if query >= params.groups {
        return;
    }
    let band = query / params.band_queries;
    let row = params.first_query + query;
    for (var at = structure[row] + thread; at < structure[row + 1u]; at += {{ threads }}u) {
        let column = structure[params.query_columns + at];
{% if claims %}
        claim(band, column);
{% else %}
        dense[slot_of(band, column) * params.band_queries + query % params.band_queries] = prepared[at];
{% endif %}
    }
}
