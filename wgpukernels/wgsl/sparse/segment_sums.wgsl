// Adds what each segment has summed to its row, in order: see sparse/segments.py.
//
// A thread takes one quad of one segment, and if that is its row's first, of the others too. It has no workgroup memory.
var<storage, read> owners: array<u32>;
var<storage, read> partials: array<vec4f>;
var<storage, read_write> output: array<vec4f>;

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = group_number(id) * {{ threads }}u + thread;
    let first = item / params.quads;
    if first >= params.segments || (first > 0u && owners[first - 1u] == owners[first]) {
        return;
    }
    let quad = item % params.quads;
    var sum = vec4f();
    for (var segment = first; segment < params.segments && owners[segment] == owners[first]; segment++) {
        sum += partials[segment * params.quads + quad];
    }
    output[owners[first] * params.quads + quad] += sum;
}
