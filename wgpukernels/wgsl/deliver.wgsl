// Turns sorted lists into results. A thread takes one place of one list, with no workgroup memory.
//
// `block` holds `params.hits` ids (two words each), as many values, and then a status for each list:
// its number of entries and the flags below, which `selection/delivery.py` shares. Statuses start at zero.
{% include "lib/params.wgsl" %}
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
@group(0) @binding(0) var<storage, read> entries: array<vec2u>;
@group(0) @binding(1) var<storage, read> places: array<u32>;
@group(0) @binding(2) var<storage, read> ids: array<vec2u>;
@group(0) @binding(3) var<storage, read_write> block: array<atomic<u32>>;
@group(0) @binding(4) var<uniform> params: Params;

const DOUBTFUL = 0x40000000u;
const NOT_FINITE = 0x80000000u;

fn entry_at(list: u32, rank: u32) -> vec2u {
    if rank < params.length {
        return entries[list * params.length + rank];
    }
    return EMPTY;
}

fn store_id(at: u32, id: vec2u) {
    atomicStore(&block[2u * at], id.x);
    atomicStore(&block[2u * at + 1u], id.y);
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let number = group_number(id) * 256u + thread;
    let list = number / params.k;
    let rank = number % params.k;
    if list >= params.lists {
        return;
    }
    let entry = entry_at(list, rank);
    let missing = entry.y == NONE;
    var status = select(0u, rank + 1u, !missing && entry_at(list, rank + 1u).y == NONE);
    status |= select(select(0u, NOT_FINITE, entry.x == SUSPECT_KEY), DOUBTFUL, entry.y == LEFT_OUT);
    if status != 0u {
        atomicOr(&block[3u * params.hits + list], status);
    }

    var place = list * params.k;
    if params.placed == 1u {
        place = places[list];
    }
    if params.hits == 0u || place == NONE || (missing && params.padded == 0u) {
        return;
    }
    let at = place + rank;
    atomicStore(&block[2u * params.hits + at], select(bits_of(entry.x ^ params.flip), INF_BITS, missing));
    if missing {
        store_id(at, vec2u(NONE));
    } else if params.id_count == 0u {
        store_id(at, vec2u(entry.y, 0u));
    } else if entry.y - params.first_id < params.id_count {
        store_id(at, ids[entry.y - params.first_id]);
    }
}
