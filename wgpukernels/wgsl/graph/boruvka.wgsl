// The steps of Borůvka's algorithm, in the order that graph/boruvka.py runs them. In each round, every component finds its
// lightest edge to another and joins that one. A thread takes one row, with no workgroup memory.
//
// Edges are ordered by their key, then their lower end, then their higher one. An edge is offered to the components at
// both its ends, so even if rounding makes a distance depend on its direction, no longer cycle than two can form.
{% import "neighbors/lib/reachability.wgsl" as reachability %}
{% import "neighbors/lib/vertices.wgsl" as vertices %}
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
{{ vertices.declare(pages) }}
{{ reachability.declare() }}

fn nearest_of(row: u32) -> vec2u {
    return vec2u(read_field(row, NEAREST_KEY), read_field(row, NEAREST_ROW));
}

fn set_nearest(row: u32, nearest: vec2u) {
    write_field(row, NEAREST_KEY, nearest.x);
    write_field(row, NEAREST_ROW, nearest.y);
    if nearest.y != NONE {
        lower_field(read_field(row, COMPONENT), EDGE_KEY, nearest.x);
        lower_field(read_field(nearest.y, COMPONENT), EDGE_KEY, nearest.x);
    }
}

fn forget_edge(root: u32) {
    write_field(root, EDGE_KEY, NONE);
    write_field(root, EDGE_LOW, NONE);
    write_field(root, EDGE_HIGH, NONE);
}

fn edge_of(root: u32) -> vec3u {
    return vec3u(read_field(root, EDGE_KEY), read_field(root, EDGE_LOW), read_field(root, EDGE_HIGH));
}

{% if step == "start" %}
// Makes the row a component by itself.
var<storage, read> cores: array<u32>;

fn run(row: u32, number: u32) {
    write_field(row, COMPONENT, row);
    write_field(row, PARENT, row);
    write_field(row, CORE, cores[number]);
    set_nearest(row, vec2u(0u, NONE));
    forget_edge(row);
}

{% elif step == "read_list" %}
// Looks for the row's lightest edge in its list of nearest rows. Every edge that is not listed comes after the list's last
// entry, so one that does not is proven. With `params.takes_any`, no proof is needed.
var<storage, read> lists: array<vec2u>;

fn later(a: vec2u, b: vec2u) -> vec2u {
    return select(a, b, precedes(a, b));
}

fn run(row: u32, number: u32) {
    let tag = tag_of(row);
    let known = nearest_of(row);
    if known.y != NONE && read_field(known.y, COMPONENT) != tag.x {
        set_nearest(row, known);
        return;
    }
    var best = EMPTY;
    for (var rank = 0u; rank < params.length && tag.y != NONE; rank++) {
        let entry = lists[number * params.length + rank];
        if entry.y == NONE || entry.x > best.x {
            break;
        }
        let edge = vec2u(reach_of(entry.x, tag, tag_of(entry.y)), entry.y);
        best = select(best, edge, (edge.x <= params.ceiling) & precedes(edge, best));
    }
    let last = lists[(number + 1u) * params.length - 1u];
    // No unlisted edge precedes the list's last entry, or what an earlier search found, or is lighter than the core distance.
    let bound = later(later(last, known), vec2u(max(tag.y, 1u) - 1u, NONE));
    if best.y != NONE && (params.takes_any == 1u || !precedes(bound, best)) {
        set_nearest(row, best);
    } else {
        // The unknown edge may have the same key as a bound that is an edge, so it is only heavier than the key before.
        set_nearest(row, vec2u(bound.x - u32(bound.y != NONE), NONE));
        lower_field(tag.x, EDGE_KEY, best.x);  // which only limits the searches
    }
}

{% elif step == "find_unproven" %}
// Writes the row's component if it may have a lighter edge than that has so far, and otherwise NONE.
var<storage, read_write> output: array<u32>;

fn run(row: u32, number: u32) {
    let nearest = nearest_of(row);
    output[number] = select(NONE, read_field(row, COMPONENT), (nearest.y == NONE) & (nearest.x < limit_of(row)));
}

{% elif step == "take_hit" %}
// Keeps what a search across components found for one of the rows that it was given.
var<storage, read> searched: array<u32>;
var<storage, read> hits: array<vec2u>;

fn run(row: u32, number: u32) {
    set_nearest(searched[number], hits[number]);
}

{% elif step in ("choose_low", "choose_high") %}
// Breaks ties among a component's lightest edges by one end, since an atomic holds only a word.
fn offer(root: u32, edge: vec3u) {
{% if step == "choose_low" %}
    if edge.x == read_field(root, EDGE_KEY) {
        lower_field(root, EDGE_LOW, edge.y);
    }
{% else %}
    if all(edge.xy == edge_of(root).xy) {
        lower_field(root, EDGE_HIGH, edge.z);
    }
{% endif %}
}

fn run(row: u32, number: u32) {
    let nearest = nearest_of(row);
    if nearest.y != NONE {
        let edge = vec3u(nearest.x, min(row, nearest.y), max(row, nearest.y));
        offer(read_field(row, COMPONENT), edge);
        offer(read_field(nearest.y, COMPONENT), edge);
    }
}

{% elif step == "hook" %}
// Hangs a root under the one at the other end of its edge. Of two that chose the same edge, the first stays a root.
// So does `params.waiting`, whose edge is not proven.
var<storage, read_write> joins: array<atomic<u32>>;

fn run(row: u32, number: u32) {
    let edge = edge_of(row);
    if read_field(row, COMPONENT) != row || edge.y == NONE || row == params.waiting {
        return;
    }
    let low_root = read_field(edge.y, COMPONENT);
    let other = select(low_root, read_field(edge.z, COMPONENT), low_root == row);
    if other < row || other == params.waiting || any(edge != edge_of(other)) {
        write_field(row, PARENT, other);
        atomicAdd(&joins[0], 1u);
    }
}

{% elif step == "climb" %}
// Moves a root that has joined another up to `params.hops` levels nearer to their new root.
fn run(row: u32, number: u32) {
    if read_field(row, COMPONENT) == row {
        var ancestor = read_field(row, PARENT);
        for (var hop = 0u; hop < params.hops && ancestor != read_field(ancestor, PARENT); hop++) {
            ancestor = read_field(ancestor, PARENT);
        }
        write_field(row, PARENT, ancestor);
    }
}

{% elif step == "relabel" %}
// Gives the row its new component, and ends the round.
fn run(row: u32, number: u32) {
    let root = read_field(read_field(row, COMPONENT), PARENT);
    write_field(row, COMPONENT, root);
    if root == row {
        forget_edge(row);
    }
}

{% elif step == "find_first_rows" %}
// After the last round a root has no edge, and holds its component's first row in place of the higher end.
fn run(row: u32, number: u32) {
    lower_field(read_field(row, COMPONENT), EDGE_HIGH, row);
}

{% elif step == "write_first_rows" %}
var<storage, read_write> output: array<u32>;

fn run(row: u32, number: u32) {
    output[number] = read_field(read_field(row, COMPONENT), EDGE_HIGH);
}

{% elif step == "write_edges" %}
var<storage, read_write> output: array<u32>;

fn run(row: u32, number: u32) {
    let edge = edge_of(row);
    output[3u * number] = edge.x;
    output[3u * number + 1u] = edge.y;
    output[3u * number + 2u] = edge.z;
}

{% endif %}
@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let number = group_number(id) * {{ threads }}u + thread;
    if group_number(id) < params.groups && number < params.rows {
        run(params.first_row + number, number);
    }
}
