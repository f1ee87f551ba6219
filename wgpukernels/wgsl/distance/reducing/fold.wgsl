// Merges the totals of a chunk's segments into those of their groups, in a fixed order.
// `params.lanes` threads take one row of one group. A workgroup has up to {{ 12 * threads }} bytes of workgroup memory.
{% import "distance/reducing/lib/totals.wgsl" as totals %}
{{ totals.declare(reduction) }}
var<storage, read> runs: array<u32>;  // as in arrange.wgsl
var<storage, read> partials: array<Total>;
var<storage, read_write> totals: array<Total>;  // one group's rows after another's

const THREADS = {{ threads }}u;

var<workgroup> shares: array<Total, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    if group_number(id) >= params.groups {
        return;
    }
    // Neighbouring threads take neighbouring rows, which lie together.
    let outputs = THREADS / params.lanes;
    let number = group_number(id) * outputs + thread % outputs;
    let row = number % params.end_row;
    let run = min(number / params.end_row, params.runs - 1u);
    let last_track = (runs[3u * run + 4u] - 1u) / params.track_cells;
    var total = Total();
    for (var track = runs[3u * run + 1u] / params.track_cells + thread / outputs; track <= last_track; track += params.lanes) {
        total = merged(total, partials[(track + run) * params.end_row + row]);
    }
    shares[thread] = total;
    workgroupBarrier();
    if thread < outputs && number / params.end_row < params.runs {
        let at = runs[3u * run + 2u] * params.total_rows + params.first_row + row;
        total = totals[at];
        for (var share = thread; share < THREADS; share += outputs) {
            total = merged(total, shares[share]);
        }
        totals[at] = total;
    }
}
