// Copies the first `params.words` words of encoded rows, and pads them with zeros.
// A workgroup takes 32 rows, with 8 lanes on each, and no workgroup memory.
{% import "lib/chunk.wgsl" as chunk %}
{{ chunk.bind(format) }}
var<storage, read_write> stored: array<u32>;

const LANES = 8u;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = group_number(id) * 32u + thread / LANES;
    if row >= params.rows {
        return;
    }
    let start = source_start(row);
    for (var word = thread % LANES; word < params.stride; word += LANES) {
        stored[params.offset + row * params.stride + word] = select(0u, source[start + min(word, params.words - 1u)], word < params.words);
    }
}
