// Copies some ranks of each list to its place among other lists, and pads it with empty entries.
// A thread takes one entry, with no workgroup memory.
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
var<storage, read> source: array<vec2u>;
{% if placed %}
var<storage, read> places: array<u32>;
{% endif %}
var<storage, read_write> output: array<vec2u>;

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let number = group_number(id) * {{ threads }}u + thread;
    let list = number / params.ranks;
    let rank = params.first_rank + number % params.ranks;
    if list >= params.lists {
        return;
    }
    var entry = EMPTY;
    if rank < params.length {
        entry = source[list * params.length + rank];
    }
    output[{{ "places[list]" if placed else "list" }} * params.ranks + number % params.ranks] = entry;
}
