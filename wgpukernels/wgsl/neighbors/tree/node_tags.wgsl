// Gives each node of one level of a k-d tree a tag that stands for all its rows, in a search across components: their
// component, or NONE if they have several, and their least core distance. Rows with no edges are ignored.
// A thread takes one node, with no workgroup memory.
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
var<storage, read_write> tags: array<vec2u>;  // each slot's, and then each node's

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let place = group_number(id) * {{ threads }}u + thread;
    if place >= params.nodes {
        return;
    }
    let node = params.nodes + place;
    let is_leaf = params.nodes == params.leaves;
    let first = select(params.slots + 2u * node, place * params.leaf_rows, is_leaf);
    let end = select(first + 2u, min(first + params.leaf_rows, params.rows), is_leaf);
    var whole = EMPTY;
    for (var at = first; at < end; at++) {
        let part = tags[at];
        if whole.y == NONE {
            whole = part;
        } else if part.y != NONE {
            whole = vec2u(select(NONE, part.x, part.x == whole.x), min(part.y, whole.y));
        }
    }
    tags[params.slots + node] = whole;
}
