// Counts the scores that reach a minimum. A workgroup takes 16,384 of them, with one word of workgroup memory.
{% import "selection/lib/threshold.wgsl" as threshold %}
{{ threshold.declare(wide) }}
var<storage, read_write> counts: array<u32>;

var<workgroup> total: atomic<u32>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_number(id);
    if group >= params.groups {
        return;
    }
    let first = group * STEPS * THREADS;
    if thread == 0u {
        atomicStore(&total, 0u);
    }
    workgroupBarrier();
    var count = 0u;
    for (var step = 0u; step < STEPS; step++) {
        count += u32(passes(first + step * THREADS + thread));
    }
    atomicAdd(&total, count);
    workgroupBarrier();
    if thread == 0u {
        counts[group] = atomicLoad(&total);
    }
}
