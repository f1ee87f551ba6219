// Starts each task of a batch: it writes the node's vector as a query, and a state for the walk to resume.
// A workgroup of 32 takes one task, with no workgroup memory.
{% set rest = records.pages.total %}
{% include "lib/params.wgsl" %}
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "lib/state.wgsl" %}
{% include "lib/records.wgsl" %}
// (node, layer, the first task of that layer, unused)
@group(0) @binding({{ rest }}) var<storage, read> tasks: array<vec4u>;
@group(0) @binding({{ rest + 1 }}) var<storage, read_write> queries: array<vec4f>;
@group(0) @binding({{ rest + 2 }}) var<storage, read_write> states: array<vec2u>;
@group(0) @binding({{ rest + 3 }}) var<uniform> params: Params;

const THREADS = 32u;
const QUADS = LOADS * LOAD_QUADS;

@compute @workgroup_size(32)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let task = group_number(id);
    if task >= params.groups {
        return;
    }
    let node = tasks[task].x;
    let layer = tasks[task].y;
    let scale = scale_of(node);
    for (var quad = thread; quad < QUADS; quad += THREADS) {
        queries[task * QUADS + quad] = quad_of(load_record(node, quad / LOAD_QUADS), quad % LOAD_QUADS) * scale;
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
