// Turns sorted lists into results. A thread takes one place of one list, with no workgroup memory.
//
// `results` holds `params.hits` ids (two words each), as many values, and then a status for each list:
// its number of entries and the flags below, which `selection/results.py` shares. Statuses start at zero.
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
var<storage, read> entries: array<vec2u>;
{% if placed %}
var<storage, read> places: array<u32>;  // of each list's first hit, or NONE to leave it out
{% endif %}
{% if has_ids %}
var<storage, read> ids: array<vec2u>;  // one page of them, from `params.first_id`
{% endif %}
var<storage, read_write> results: array<atomic<u32>>;

const UNPROVEN = 0x40000000u;
const NOT_FINITE = 0x80000000u;

fn entry_at(list: u32, rank: u32) -> vec2u {
    if rank < params.length {
        return entries[list * params.length + rank];
    }
    return EMPTY;
}

fn store_id(at: u32, id: vec2u) {
    atomicStore(&results[2u * at], id.x);
    atomicStore(&results[2u * at + 1u], id.y);
}

const THREADS = {{ threads }}u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let number = group_number(id) * THREADS + thread;
    let list = number / params.k;
    let rank = number % params.k;
    if list >= params.lists {
        return;
    }
    let entry = entry_at(list, rank);
    let missing = entry.y == NONE;
    var status = select(0u, rank + 1u, !missing && entry_at(list, rank + 1u).y == NONE);
    status |= select(select(0u, NOT_FINITE, entry.x == SUSPECT_KEY), UNPROVEN, entry.y == LEFT_OUT);
    if status != 0u {
        atomicOr(&results[3u * params.hits + list], status);
    }

    let place = {{ "places[list]" if placed else "list * params.k" }};
    if params.hits == 0u || place == NONE || (missing && params.padded == 0u) {
        return;
    }
    let at = place + rank;
    atomicStore(&results[2u * params.hits + at], select(bits_of(entry.x ^ params.flip), hidden(INF_BITS), missing));
    if missing {
        store_id(at, vec2u(NONE));
        return;
    }
{% if has_ids %}
    if entry.y - params.first_id < params.id_count {
        store_id(at, ids[entry.y - params.first_id]);
    }
{% else %}
    store_id(at, vec2u(entry.y, 0u));
{% endif %}
}
