// Joins the trees at the ends of each edge, by hanging the later root under the earlier one. A root that is offered
// several parents keeps one, so the host repeats this until no edge sets `changed`.
// A thread takes one edge, with no workgroup memory.
{% import "graph/lib/parents.wgsl" as parents %}
var<storage, read> edges: array<vec2u>;
var<storage, read_write> changed: array<atomic<u32>>;
{{ parents.declare(pages) }}
const THREADS = {{ threads }}u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let number = group_number(id) * THREADS + thread;
    if number >= params.edges {
        return;
    }
    // Every tree was flat when the launch began, so both of these were roots then, and only roots get new parents.
    let first = parent_of(edges[number].x);
    let second = parent_of(edges[number].y);
    if first != second {
        offer_parent(max(first, second), min(first, second));
        atomicStore(&changed[0], 1u);
    }
}
