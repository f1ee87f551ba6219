// Combines a table's values over each list of a row's neighbours, for DBSCAN. A thread takes one entry, with no workgroup
// memory. A value is a 64-bit integer, as its low and high words, so the order of the atomics cannot change a result.
// By its `combine`, it takes their "sum", or the "min" of their low words. `totals` starts at zero, so it holds the
// complement of a minimum.
{% import "lib/pages.wgsl" as paged %}
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
var<storage, read> lists: array<vec2u>;
{{ paged.bind("values", pages, "read", "vec2u") }}
var<storage, read_write> totals: array<atomic<u32>>;

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let number = group_number(id) * {{ threads }}u + thread;
    let list = number / params.length;
    if group_number(id) >= params.groups || list >= params.lists || lists[number].y == NONE {
        return;
    }
    let row = lists[number].y;
    var value = vec2u();
{% call(page) paged.holding("values", pages, "row") %}
    value = {{ page }}[{{ paged.row(pages, "row") }}];
{% endcall %}
{% if combine == "sum" %}
    let before = atomicAdd(&totals[2u * list], value.x);
    atomicAdd(&totals[2u * list + 1u], value.y + u32(before + value.x < before));
{% else %}
    atomicMax(&totals[2u * list], ~value.x);
{% endif %}
}
