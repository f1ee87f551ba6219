// Gathers the tags of some rows, for a search across components. If the `step` is "queries", each is followed by the
// entry that a useful hit must precede. A thread takes one row, with no workgroup memory.
{% import "neighbors/lib/vertices.wgsl" as vertices %}
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
var<storage, read> picks: array<u32>;  // counted from `params.first_row`; unused if their offset is NONE
var<storage, read_write> tags: array<vec2u>;
{{ vertices.declare(pages) }}

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let number = group_number(id) * {{ threads }}u + thread;
    if number >= params.rows {
        return;
    }
    var row = params.first_row + number;
    if params.picks_offset != NONE {
        row = params.first_row + picks[params.picks_offset + number];
    }
{% if step == "queries" %}
    tags[2u * number] = tag_of(row);
    tags[2u * number + 1u] = vec2u(limit_of(row), NONE);
{% else %}
    tags[number] = tag_of(row);
{% endif %}
}
