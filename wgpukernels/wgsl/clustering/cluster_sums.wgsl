// Adds each cluster's slots from run_sums.wgsl to its totals, in a fixed order.
//
// `params.lanes` threads take one quad of one cluster. A workgroup has {{ 16 * threads }} bytes of workgroup memory.
{% include "clustering/lib/tallies.wgsl" %}
var<storage, read> entries: array<vec2u>;
var<storage, read> partials: array<vec4u>;
var<storage, read_write> totals: array<vec4u>;

const THREADS = {{ threads }}u;
const RUN = {{ run }}u;
// A long sum is made of shorter ones, to keep its error small.
const BLOCK = 128u;

var<workgroup> shares: array<vec4u, THREADS>;

fn first_entry(label: u32) -> u32 {
    var low = 0u;
    var high = params.rows;
    while low < high {
        let middle = (low + high) / 2u;
        if entries[middle].x < label {
            low = middle + 1u;
        } else {
            high = middle;
        }
    }
    return low;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let items = THREADS / params.lanes;
    let item = group_number(id) * items + thread % items;
    let label = item / (params.quads + 1u);
    let quad = item % (params.quads + 1u);
    let first = first_entry(label);
    let last = first_entry(label + 1u);
    let end = select((last + RUN - 1u) / RUN, 0u, first == last);
    var sums = vec4u();
    for (var block = first / RUN + thread / items; block < end; block += BLOCK * params.lanes) {
        var some = vec4u();
        for (var run = block; run < min(block + BLOCK * params.lanes, end); run += params.lanes) {
            some = added(some, partials[(run + label) * (params.quads + 1u) + quad], quad);
        }
        sums = added(sums, some, quad);
    }
    shares[thread] = sums;
    for (var half = THREADS / 2u; half >= items; half /= 2u) {
        workgroupBarrier();
        if thread < half {
            shares[thread] = added(shares[thread], shares[thread + half], quad);
        }
    }
    if thread < items && label < params.k {
        totals[item] = added(totals[item], shares[thread], quad);
    }
}
