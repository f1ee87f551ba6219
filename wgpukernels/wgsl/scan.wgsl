// Exact search, for the queries that the graph cannot answer. One workgroup takes one query and offers
// every eligible node to the walk's beam, in the same workgroup memory less the visited table.
// After `params.steps` offers it saves its state, and a later dispatch resumes.
{% include "lib/params.wgsl" %}
{% include "lib/float.wgsl" %}
{% include "lib/state.wgsl" %}
{% include "lib/beam.wgsl" %}
@group(0) @binding({{ pages + 1 }}) var<storage, read> eligible: array<u32>;
@group(0) @binding({{ pages + 2 }}) var<storage, read_write> states: array<vec2u>;
@group(0) @binding({{ pages + 3 }}) var<uniform> params: Params;

@compute @workgroup_size({{ shape.threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) index: u32) {
    if group_number(id) >= params.groups {
        return;
    }
    thread = index;
    query = group_number(id);
    let saved = load_header(vec4u(SCANNING, 0u, 0u, 0u));
    if saved.x != SCANNING {
        return;
    }
    open_beam(saved.y > 0u, NONE);

    let end = min(saved.y + params.steps * FAN, params.nodes);
    for (var first = saved.y; first < end; first += FAN) {
        workgroupBarrier();
        let node = min(first + thread, end - 1u);
        let wanted = thread < FAN && first + thread < end && ((eligible[node / 32u] >> (node % 32u)) & 1u) == 1u;
        offer(select(NONE, node, wanted), params.k, NONE);
    }
    save_beam(select(SCANNING, DONE, end == params.nodes), end, NONE);
}
