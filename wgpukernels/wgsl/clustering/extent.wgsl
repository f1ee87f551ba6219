// Finds the largest magnitude of any row's difference from one centre. NaN counts as larger than inf.
//
// A workgroup takes {{ threads * loads }} quads, with one word of workgroup memory.
{% import "clustering/lib/centres.wgsl" as centres %}
{{ centres.declare_rows(reading) }}
{{ centres.declare_residual(reading) }}
var<storage, read_write> extent: atomic<u32>;

var<workgroup> largest: atomic<u32>;

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    if thread == 0u {
        atomicStore(&largest, 0u);
    }
    workgroupBarrier();
    var sizes = vec4u();
    for (var load = params.zero; load < {{ loads }}u; load++) {
        let item = (group_number(id) * {{ loads }}u + load) * {{ threads }}u + thread;
        let start = source_start(item / params.quads);
        // Fast-math may lose a NaN or inf in a difference, so the values are tested too.
        let values = source_quad(start, item % params.quads) & vec4u(magnitude_mask());
        let differences = bitcast<vec4u>(residual(start, 0u, item % params.quads)) & vec4u(magnitude_mask());
        sizes = max(sizes, select(differences, values, values >= vec4u(INF_BITS)));
    }
    atomicMax(&largest, max(max(sizes.x, sizes.y), max(sizes.z, sizes.w)));
    workgroupBarrier();
    if thread == 0u {
        atomicMax(&extent, atomicLoad(&largest));
    }
}
