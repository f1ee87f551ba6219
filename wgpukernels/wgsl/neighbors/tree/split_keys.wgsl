// Gives each row of a k-d tree the key that sorts it along its node's axis. A thread takes one slot, with no
// workgroup memory.
//
// Keys are relative to a typical row of the node, so float32 tells wide rows apart however close they lie.
{% import "neighbors/tree/lib/points.wgsl" as points %}
{{ points.declare_source(layout, format) }}
var<storage, read> axes: array<vec2u>;
var<storage, read_write> order: array<vec2u>;

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let slot = group_number(id) * {{ threads }}u + thread;
    if slot < params.rows {
        let row = select(order[slot].y, slot, params.nodes == 1u);
        let axis = axes[slot / params.length].x;
        let typical = weighted_quad(source_start(axes[slot / params.length].y), axis / 4u);
        let offset = difference(typical, weighted_quad(source_start(row), axis / 4u))[axis % 4u];
        order[slot] = vec2u(key_of(bitcast<u32>(offset)), row);
    } else if slot < params.nodes * params.length {
        order[slot] = EMPTY;
    }
}
