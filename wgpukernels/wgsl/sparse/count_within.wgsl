// Adds each query's distances within a radius to its count. Word 0 of `counts` is set if one is NaN.
//
// A thread takes {{ loads }} distances of one query, with no workgroup memory.
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
var<storage, read> scores: array<u32>;
var<storage, read_write> counts: array<atomic<u32>>;

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    if group_number(id) >= params.groups {
        return;
    }
    let query = group_number(id) / params.query_groups;
    let first = group_number(id) % params.query_groups * {{ threads * loads }}u;
    var count = 0u;
    for (var row = first + thread; row < min(first + {{ threads * loads }}u, params.rows); row += {{ threads }}u) {
        let key = ranking(scores[query * params.rows + row], 0u, NONE);
        count += u32(key <= params.radius_key);
        if key == NONE {
            atomicStore(&counts[0], 1u);
        }
    }
    if count != 0u {
        atomicAdd(&counts[1u + params.first_query + query], count);
    }
}
