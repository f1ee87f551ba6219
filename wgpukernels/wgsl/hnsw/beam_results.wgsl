// Turns beams into search results. A workgroup of 32 takes one query, with 128 bytes of workgroup memory.
// It writes the first k eligible entries, pads the rest, and marks a walk that found too few.
//
// `results` is a `ResultBuffer`: all the ids (two words each), then all the distances, then each query's status.
{% include "lib/float.wgsl" %}
{% include "lib/row_stats.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "hnsw/lib/state.wgsl" %}
{% include "hnsw/lib/requests.wgsl" %}
var<storage, read> query_stats: array<u32>;
{% if filtered %}
var<storage, read> eligible: array<u32>;  // a bit for each node
{% endif %}
{% if has_ids %}
var<storage, read> ids: array<vec2u>;
{% endif %}
var<storage, read_write> states: array<vec2u>;
var<storage, read_write> results: array<u32>;

const THREADS = 32u;

var<workgroup> counts: array<u32, THREADS>;

fn is_hit(entry: vec2u) -> bool {
{% if filtered %}
    let node = entry.y >> 1u;
    return entry.y != NONE && ((eligible[node / 32u] >> (node % 32u)) & 1u) == 1u;
{% else %}
    return entry.y != NONE;
{% endif %}
}

fn store(query: u32, rank: u32, id: vec2u, distance: u32) {
    let at = query * params.k + rank;
    results[2u * at] = id.x;
    results[2u * at + 1u] = id.y;
    results[2u * params.groups * params.k + at] = distance;
}

@compute @workgroup_size(32)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let query = group_number(id);
    if query >= params.groups {
        return;
    }
    let start = state_start(query);
    var widths = vec2u(params.beam, params.enough);
    var is_mine = true;  // another launch takes the walks with other eligible rows
    if params.requests != NONE {
        is_mine = states[request_start(query) + FILTER].x == params.tag;
        widths = select(vec2u(), states[request_start(query) + WIDTHS], is_mine);
    }
    let share = (widths.x + THREADS - 1u) / THREADS;
    let end = min((thread + 1u) * share, widths.x);
    var count = 0u;
    for (var place = thread * share; place < end; place++) {
        count += u32(is_hit(states[start + HEADER + place]));
    }
    counts[thread] = count;
    workgroupBarrier();
    if !is_mine {
        return;
    }

    var rank = 0u;
    var hits = 0u;
    for (var other = 0u; other < THREADS; other++) {
        rank += select(0u, counts[other], other < thread);
        hits += counts[other];
    }
    for (var place = thread * share; place < end && rank < params.k; place++) {
        let entry = states[start + HEADER + place];
        if is_hit(entry) {
            store(query, rank, {{ "ids[entry.y >> 1u]" if has_ids else "vec2u(entry.y >> 1u, 0u)" }}, bits_of(entry.x));
            rank++;
        }
    }
    for (var missing = hits + thread; missing < params.k; missing += THREADS) {
        store(query, missing, vec2u(NONE), hidden(INF_BITS));
    }

    if thread == 0u {
        var status = states[start + PROGRESS].x;
        if status == WALKED {
            status = select(SHORT, DONE, hits >= widths.y);
            states[start + PROGRESS] = vec2u(status, 0u);
        }
        let flags = query_stats[query * params.stats_words];
        status = select(status, REFUSED_HUGE, (flags & HAS_HUGE) != 0u);
        status = select(status, REFUSED_NOT_FINITE, (flags & NOT_FINITE) != 0u);
        results[3u * params.groups * params.k + query] = status;
    }
}
