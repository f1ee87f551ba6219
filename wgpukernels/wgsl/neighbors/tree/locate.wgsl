// Finds a leaf of a k-d tree that is near each query, and writes the entry (leaf, query). Once those are sorted,
// neighbouring threads of walk.wgsl take the same turns and read the same nodes.
//
// A thread takes one query, with no workgroup memory.
{% import "neighbors/tree/lib/points.wgsl" as points %}
{% include "lib/float.wgsl" %}
{% include "lib/row_stats.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "metrics/lib/joins.wgsl" %}
{{ points.declare_point(layout) }}
{{ points.declare_tree(layout, "read") }}
{{ points.declare_queries(layout) }}
var<storage, read_write> order: array<vec2u>;

fn gap(query: Point, node: u32) -> u32 {
    let nearest = lesser(greater(query, load_point(box_at(node))), load_point(box_at(node) + 1u));
    var gaps = vec4f();
{% for q in range(layout.quads) %}
    gaps += abs(difference(query.quads[{{ q }}], nearest.quads[{{ q }}]));
{% endfor %}
    return select(magnitude(dot(gaps, vec4f(1.0))), NONE, numbers[box_at(node)] == NONE);
}

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let number = group_number(id) * {{ threads }}u + thread;
    if number >= params.queries {
        return;
    }
    let query = query_point(number);
    var node = 1u;
    while node < params.leaves {
        node = 2u * node + u32(gap(query, 2u * node + 1u) < gap(query, 2u * node));
    }
    order[number] = vec2u(node, number);
}
