// Distances from bands of queries to sparse rows, by a sum over the columns that they share.
//
// A workgroup takes one band and up to 8 rows, with 4.4 KiB of workgroup memory. Its 32 threads look up 32 of a row's
// entries at a time. Each then adds those that the band has to the sums of its own four queries. A column that a
// query lacks adds exactly nothing, so a distance does not depend on the other queries.
{% import "metrics/lib/formula.wgsl" as formulas %}
{% include "lib/float.wgsl" %}
{% include "lib/row_stats.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "lib/placement.wgsl" %}
{% include "sparse/lib/stats.wgsl" %}
{% include "sparse/lib/lookup.wgsl" %}
{% include "sparse/lib/pending.wgsl" %}
{{ formulas.functions(weighted=false) }}
var<storage, read> dense: array<vec4f>;
var<storage, read> query_stats: array<Stats>;
var<storage, read> structure: array<u32>;
var<storage, read> prepared: array<f32>;
var<storage, read> stats: array<Stats>;
var<storage, read_write> output: array<u32>;

const LANES = 32u;
const MOST_ROWS = 8u;

var<workgroup> found: atomic<u32>;  // a bit for each lane whose column the band has
var<workgroup> slots: array<u32, LANES>;
var<workgroup> values: array<f32, LANES>;
// The spare quad spreads the rows over the memory banks.
var<workgroup> totals: array<vec4f, MOST_ROWS * (LANES + 1u)>;

fn add_term(sum: f32, a: f32, b: f32) -> f32 {
    return {{ formula.term }};
}

fn add_terms(sums: vec4f, a: vec4f, b: f32) -> vec4f {
    return vec4f(add_term(sums.x, a.x, b), add_term(sums.y, a.y, b), add_term(sums.z, a.z, b), add_term(sums.w, a.w, b));
}

// Whether sizes less twice a sum may miss the error bound. Both sides are in units of 2^-24.
fn is_doubtful(remainder: f32, row: Stats, column: Stats) -> bool {
    let error = 12.0 + f32(min(min(row.count, column.count), LANES)) + f32(row.count + column.count) / 24.0;
    let allowed = 0.9 * max(167.0, 0.5 * f32(max(row.count, column.count)));
    let flags = row.flags | column.flags;
    let may_underflow = ((flags & HAS_TINY) != 0u) & (remainder < 0x1p-70f);
    return ((flags & (HAS_HUGE | NOT_FINITE)) != 0u) | may_underflow | (error / allowed * (row.size + column.size) > remainder);
}

fn finish(sum: f32, row: Stats, column: Stats) -> u32 {
    let flags = row.flags | column.flags;
    let sizes = row.size + column.size;
    let distance = {{ formula.finish }};
    let bits = select(bitcast<u32>(positive_if_nan(distance)), PENDING, {{ formula.merge.needed_when if formula.merge else "false" }});
    return select(bits, hidden(NAN_BITS), (flags & params.refused_flags) != 0u);
}

fn row_sums(band: u32, row: u32, lane: u32) -> vec4f {
    let span = vec2u(structure[row], structure[row + 1u]);
    let quads = params.band_queries / 4u;
    var total = vec4f();
    for (var first = span.x; first < span.y; first += LANES) {
        var slot = NONE;
        var value = 0.0;
        if first + lane < span.y {
            slot = slot_of(band, structure[params.row_columns + first + lane]);
            value = prepared[first + lane];
        }
        if slot != NONE {
            atomicOr(&found, 1u << lane);
        }
        workgroupBarrier();
        let mask = atomicLoad(&found);
        let count = countOneBits(mask);
        if slot != NONE {
            let place = countOneBits(mask & ((1u << lane) - 1u));
            slots[place] = slot * quads;
            values[place] = value;
        }
        workgroupBarrier();
        if lane == 0u {
            atomicStore(&found, 0u);
        }
        var sums = vec4f();
        for (var at = 0u; at < count; at += 8u) {
{% for i in range(8) %}
            let a{{ i }} = dense[slots[min(at + {{ i }}u, count - 1u)] + min(lane, quads - 1u)];
{% endfor %}
{% for i in range(8) %}
            sums = add_terms(sums, a{{ i }}, select(0.0, values[at + {{ i }}u], at + {{ i }}u < count));
{% endfor %}
        }
        total += sums;
        workgroupBarrier();
    }
    return total;
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    if group_number(id) >= params.groups {
        return;
    }
    let band = group_number(id) / params.band_groups;
    let first = group_number(id) % params.band_groups * params.group_rows;
    let rows = min(params.group_rows, params.columns - first);
    if lane == 0u {
        atomicStore(&found, 0u);
    }
    workgroupBarrier();
    for (var row = 0u; row < rows; row++) {
        totals[row * (LANES + 1u) + lane] = row_sums(band, first + row, lane);
    }
    workgroupBarrier();

    // Neighbouring threads write one query's distances, so that they fill a memory sector.
    let row = lane % MOST_ROWS;
    let column_stats = stats[first + min(row, rows - 1u)];
    for (var number = lane / MOST_ROWS; number < params.band_queries; number += LANES / MOST_ROWS) {
        let query = band * params.band_queries + number;
        let places = row_places(query);
        if row < rows && is_stored(places, first + row) {
            let sum = totals[row * (LANES + 1u) + number / 4u][number % 4u];
            output[params.offset + places.start + first + row] = finish(sum, query_stats[params.first_query + query], column_stats);
        }
    }
}
