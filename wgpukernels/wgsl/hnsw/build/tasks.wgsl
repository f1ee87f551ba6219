// Starts each task of a batch: it writes the node's vector as a query, and a state for the walk to resume.
// A workgroup of 32 takes one task, with no workgroup memory. With `exact`, the query stays float64.
// Bits and quantized rows stay as they are.
{% import "hnsw/lib/records.wgsl" as vectors %}
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "hnsw/lib/state.wgsl" %}
{{ vectors.declare(records) }}
// (node, layer, the first task of that layer, unused)
var<storage, read> tasks: array<vec4u>;
var<storage, read_write> queries: array<vec4u>;
var<storage, read_write> states: array<vec2u>;

const THREADS = 32u;

@compute @workgroup_size(32)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let task = group_number(id);
    if task >= params.groups {
        return;
    }
    let node = tasks[task].x;
    let layer = tasks[task].y;
    for (var quad = thread; quad < QUADS; quad += THREADS) {
{% if exact %}
        let values = load_record(node, quad);
        queries[2u * (task * QUADS + quad)] = vec4u(values.low.x, values.high.x, values.low.y, values.high.y);
        queries[2u * (task * QUADS + quad) + 1u] = vec4u(values.low.z, values.high.z, values.low.w, values.high.w);
{% else %}
        queries[task * QUADS + quad] = bitcast<vec4u>(node_quad(node, quad){{ " * inverse_norm_of(node)" if records.normalized }});
{% endif %}
    }

    let start = state_start(task);
    if thread == 0u {
        states[start + PROGRESS] = vec2u(select(WALKING, WALKED, layer > params.top_level), params.top_level + 1u);
        states[start + AIM] = vec2u(0u, layer);
        states[start + TASK] = vec2u(node, tasks[task].z);
    }
    for (var place = thread; place < params.beam; place += THREADS) {
        states[start + HEADER + place] = EMPTY;
    }
}
