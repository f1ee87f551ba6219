// Picks the origin for expand.wgsl from {{ rows }} sampled rows of each operand, and clears the count of cancelled pairs.
// Each feature gets the sampled value nearest to their mean, so that integers stay integers.
// A thread takes one feature, with no workgroup memory.
{% include "tiles/lib/sample.wgsl" %}

const THREADS = {{ threads }}u;

fn nearer(mean: f32, held: f32, other: f32) -> f32 {
    return select(held, other, abs(other - mean) < abs(held - mean));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let feature = group_number(id) * THREADS + thread;
    if feature == 0u {
        atomicStore(&sampled.cancelled, 0u);
    }
    if feature >= params.dim {
        return;
    }
    var mean = 0.0;
{% for row in range(rows) %}
    let pair{{ row }} = sampled_pair({{ row }}u, {{ row }}u, feature);
    mean += (pair{{ row }}.x + pair{{ row }}.y) / {{ 2 * rows }}.0;
{% endfor %}
    var nearest = pair0.x;
{% for row in range(rows) %}
    nearest = nearer(mean, nearer(mean, nearest, pair{{ row }}.x), pair{{ row }}.y);
{% endfor %}
    sampled.origin[feature] = nearest;
}
