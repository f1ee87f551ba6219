// Counts the sampled pairs that would cancel in expand.wgsl, around the origin from sample_origin.wgsl.
// A workgroup takes one left row against all {{ rows }} right rows, with 2 KiB of workgroup memory.
{% include "lib/float.wgsl" %}
{% include "tiles/lib/cancelling.wgsl" %}
{% include "tiles/lib/sample.wgsl" %}

const TEAM = 256u / {{ rows }}u;

var<workgroup> shares: array<vec2f, 256>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    // The squared distance, and the sum of both squared norms.
    var sums = vec2f();
    for (var feature = thread % TEAM; feature < params.dim; feature += TEAM) {
        let pair = sampled_pair(group_number(id), thread / TEAM, feature) - sampled.origin[feature];
        sums += vec2f((pair.x - pair.y) * (pair.x - pair.y), dot(pair, pair));
    }
    shares[thread] = sums;
    workgroupBarrier();
    if thread % TEAM == 0u {
        for (var lane = 1u; lane < TEAM; lane++) {
            sums += shares[thread + lane];
        }
        atomicAdd(&sampled.cancelled, u32(cancels(sums.x, sums.y)));
    }
}
