// Turns entries with wide keys into `params.hits` ids of two words, and then as many values of the scores' type.
// A thread takes one entry, with no workgroup memory.
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "lib/wide_keys.wgsl" %}
{% include "selection/lib/wide_entry.wgsl" %}
var<storage, read> entries: array<Entry>;
var<storage, read_write> results: array<u32>;

const THREADS = {{ threads }}u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let hit = group_number(id) * THREADS + thread;
    if hit >= params.hits {
        return;
    }
    let entry = entries[hit];
    results[2u * hit] = entry.index;
    results[2u * hit + 1u] = 0u;

    let value = wide_value_of(vec2u(entry.x, entry.y) ^ vec2u(params.flip));
    let at = 2u * params.hits + hit * params.value_words;
    results[at] = value.y;
    results[at + params.value_words - 1u] = value.x;
}
