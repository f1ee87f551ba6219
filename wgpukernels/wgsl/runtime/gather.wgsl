// Copies chosen rows word for word. A thread takes one word, with no workgroup memory.
var<storage, read> source: array<u32>;
// For each row to copy, its number in `source` and its number in `gathered`.
var<storage, read> moves: array<vec2u>;
var<storage, read_write> gathered: array<u32>;

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let at = group_number(id) * {{ threads }}u + thread;
    if at < params.words {
        let starts = moves[at / params.row_words] * params.row_words;
        let word = at % params.row_words;
        gathered[params.offset + starts.y + word] = source[params.source_offset + starts.x + word];
    }
}
