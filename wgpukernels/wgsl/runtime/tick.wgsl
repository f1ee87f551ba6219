// Counts one compute pass as done. It is the pass's last dispatch: see `runtime/submit/ledger.py`.
//
// The grid's width names the counter, so that no parameter has to be written. One thread works, with no workgroup memory.
var<storage, read_write> counters: array<u32>;

@compute @workgroup_size(1)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u) {
    if id.x == 0u {
        counters[grid.x - 1u]++;
    }
}
