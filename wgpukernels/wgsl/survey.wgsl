// Prepares for expand.wgsl from {{ rows }} sampled rows of each operand, in two passes over `survey`.
//
// The first finds an origin, a thread for each feature: the sampled value nearest to their mean, so that
// integers stay integers. The second counts the sampled pairs that cancel around it, a workgroup for each
// left row, with 2 KiB of workgroup memory. Word 0 is the count, and the origin follows.
{% include "lib/params.wgsl" %}
{% include "lib/float.wgsl" %}
{% include "lib/cancelling.wgsl" %}
@group(0) @binding(0) var<storage, read> left: array<f32>;
@group(0) @binding(1) var<storage, read> right: array<f32>;
@group(0) @binding(2) var<storage, read_write> survey: Survey;
@group(0) @binding(3) var<uniform> params: Params;

struct Survey {
    cancelled: atomic<u32>,
    origin: array<f32>,
}

const ROWS = {{ rows }}u;
const TEAM = 256u / ROWS;

var<workgroup> shares: array<vec2f, 256>;

fn sampled(left_row: u32, right_row: u32, feature: u32) -> vec2f {
    return vec2f(
        left[params.left_offset + left_row * params.left_stride + feature],
        right[params.right_offset + right_row * params.right_stride + feature],
    );
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
{% if counting %}
    // The square, and both norms.
    var sums = vec2f();
    for (var feature = thread % TEAM; feature < params.dim; feature += TEAM) {
        let pair = sampled(group_number(id), thread / TEAM, feature) - survey.origin[feature];
        sums += vec2f((pair.x - pair.y) * (pair.x - pair.y), dot(pair, pair));
    }
    shares[thread] = sums;
    workgroupBarrier();
    if thread % TEAM == 0u {
        for (var lane = 1u; lane < TEAM; lane++) {
            sums += shares[thread + lane];
        }
        atomicAdd(&survey.cancelled, u32(cancels(sums.x, sums.y)));
    }
{% else %}
    let feature = group_number(id) * 256u + thread;
    if feature == 0u {
        atomicStore(&survey.cancelled, 0u);
    }
    if feature >= params.dim {
        return;
    }
    var mean = 0.0;
{% for row in range(rows) %}
    let pair{{ row }} = sampled({{ row }}u, {{ row }}u, feature);
    mean += (pair{{ row }}.x + pair{{ row }}.y) / f32(2u * ROWS);
{% endfor %}
    var nearest = pair0.x;
{% for row in range(rows) %}
{% for i in "xy" %}
    nearest = select(nearest, pair{{ row }}.{{ i }}, abs(pair{{ row }}.{{ i }} - mean) < abs(nearest - mean));
{% endfor %}
{% endfor %}
    survey.origin[feature] = nearest;
{% endif %}
}
