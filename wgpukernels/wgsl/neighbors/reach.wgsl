// Turns each query's distances into mutual reachabilities, and drops the rows of its own component. They are lists of
// entries, or else a score for each row. A thread takes one, with no workgroup memory.
{% import "neighbors/lib/reachability.wgsl" as reachability %}
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
{{ reachability.declare_tags() }}
var<storage, read_write> found: array<{{ "vec2u" if is_entries else "u32" }}>;

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let number = group_number(id) * {{ threads }}u + thread;
    let query = number / params.length;
    if query >= params.queries {
        return;
    }
{% if is_entries %}
    let entry = found[number];
    if entry.y < LEFT_OUT {
        let key = reach_of(ranking(bits_of(entry.x), 0u, NONE), query_tags[query].xy, row_tags[entry.y - params.first_index]);
        found[number] = select(vec2u(key, entry.y), EMPTY, key == NONE);
    }
{% else %}
    // The key NONE has the bits of a NaN.
    found[number] = bits_of(reach_of(ranking(found[number], 0u, NONE), query_tags[query].xy, row_tags[number % params.length]));
{% endif %}
}
