// An edge asks a node to link back to a task's node. It is the entry (that node, kind << 24 | task), where
// the kind is 0 for a request to be its dependent and otherwise the layer plus one. Sorting edges therefore groups
// them by the list that they join, with dependents first.

fn edge_to(node: u32, task: u32, layer: u32, dependent: bool) -> vec2u {
    return vec2u(node, (select(layer + 1u, 0u, dependent) << 24u) | task);
}

fn is_dependent(edge: vec2u) -> bool {
    return edge.y >> 24u == 0u;
}

fn layer_of(edge: vec2u) -> u32 {
    return max(edge.y >> 24u, 1u) - 1u;
}

fn task_of(edge: vec2u) -> u32 {
    return edge.y & 0xffffffu;
}

