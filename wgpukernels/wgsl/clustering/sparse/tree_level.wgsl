// Fills some nodes of the tree of each centre's squares. Node i is the sum of nodes 2i and 2i + 1, and the leaves
// start at the number of columns.
//
// A thread takes four centres of one node, with no workgroup memory.
var<storage, read_write> tree: array<vec4f>;

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = params.first_node * params.centre_quads + group_number(id) * {{ threads }}u + thread;
    let node = item / params.centre_quads;
    if node < params.end_node {
        tree[item] = tree[item + node * params.centre_quads] + tree[item + (node + 1u) * params.centre_quads];
    }
}
