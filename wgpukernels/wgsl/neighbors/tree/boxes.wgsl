// Gives each node of one level of a k-d tree its box, its first row and its flags. A thread takes one node, with no
// workgroup memory. The leaves also copy their rows into the tree.
{% import "neighbors/tree/lib/points.wgsl" as points %}
{{ points.declare_source(layout, format) }}
{{ points.declare_tree(layout, "read_write") }}
var<storage, read> order: array<vec2u>;

struct Bounds {
    low: Point,
    high: Point,
    first_row: u32,  // NONE if it has no rows
    flags: u32,
}

fn placed_row(slot: u32) -> Bounds {
    let row = order[slot].y;
    let point = source_point(row);
    store_point(slot, point);
    numbers[slot] = row;
    return Bounds(point, point, row, flags_of(point) & NOT_FINITE);
}

fn stored_node(node: u32) -> Bounds {
    let at = box_at(node);
    return Bounds(load_point(at), load_point(at + 1u), numbers[at], numbers[at + 1u] & NOT_FINITE);
}

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let place = group_number(id) * {{ threads }}u + thread;
    if place >= params.nodes {
        return;
    }
    let node = params.nodes + place;
    let is_leaf = params.nodes * params.leaf_rows == params.slots;
    var whole = Bounds(Point(), Point(), NONE, 0u);
    for (var child = 0u; child < select(2u, params.leaf_rows, is_leaf); child++) {
        var part = whole;
        if is_leaf {
            part = placed_row(place * params.leaf_rows + child);
        } else {
            part = stored_node(2u * node + child);
        }
        if whole.first_row == NONE {
            whole = part;
        } else if part.first_row != NONE {
            whole = Bounds(lesser(whole.low, part.low), greater(whole.high, part.high), min(whole.first_row, part.first_row), whole.flags | part.flags);
        }
    }
    var is_point = true;
{% for q in range(layout.quads) %}
    is_point &= all(difference(whole.low.quads[{{ q }}], whole.high.quads[{{ q }}]) == vec4f());
{% endfor %}
    let at = box_at(node);
    store_point(at, whole.low);
    store_point(at + 1u, whole.high);
    numbers[at] = whole.first_row;
    numbers[at + 1u] = whole.flags | select(0u, IS_POINT, is_point);
}
