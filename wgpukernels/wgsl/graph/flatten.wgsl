// Moves each node up to {{ hops }} levels nearer to its root, which makes its tree that many times as shallow.
// A thread takes one node, with no workgroup memory.
{% import "graph/lib/parents.wgsl" as parents %}
{{ parents.declare(pages) }}
const THREADS = {{ threads }}u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let node = group_number(id) * THREADS + thread;
    if group_number(id) >= params.groups || node >= params.nodes {
        return;
    }
    var ancestor = parent_of(node);
    for (var hop = 0u; hop < {{ hops }}u; hop++) {
        let next = parent_of(ancestor);
        if next == ancestor {
            break;
        }
        ancestor = next;
    }
    offer_parent(node, ancestor);
}
