// Merges sorted runs in pairs, keeping the first `params.merged` entries of each pair.
//
// A thread finds one entry of the output, by bisecting on how many of those before it come from the first
// run. It uses no workgroup memory. The runs of a pair may be neighbours in one buffer, bound twice.
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "selection/lib/wide_entry.wgsl" if wide else "selection/lib/entry.wgsl" %}
var<storage, read> first: array<Entry>;
var<storage, read> second: array<Entry>;
var<storage, read_write> output: array<Entry>;

const THREADS = {{ threads }}u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let at = group_number(id) * THREADS + thread;
    let list = at / params.output_length;
    if list >= params.lists {
        return;
    }
    let rank = at % params.output_length % params.merged;
    let first_begin = at % params.output_length / params.merged * 2u * params.run;
    let second_begin = min(first_begin + params.second_offset, params.second_length);
    let first_count = min(params.run, params.first_length - first_begin);
    let second_count = min(params.run, params.second_length - second_begin);
    let a = list * params.first_length + first_begin;
    let b = list * params.second_length + second_begin;

    var low = rank - min(rank, second_count);
    var high = min(rank, first_count);
    while low < high {
        let middle = (low + high) / 2u;
        if is_before(second[b + rank - middle - 1u], first[a + middle]) {
            high = middle;
        } else {
            low = middle + 1u;
        }
    }
    var entry = NO_ENTRY;
    if low < first_count {
        entry = first[a + low];
    }
    if rank - low < second_count && is_before(second[b + rank - low], entry) {
        entry = second[b + rank - low];
    }
    output[at] = entry;
}
