// Sets `found` if any float32 value is neither 0 nor 1. It compares words, so NaN and denormals count too.
var<storage, read> source: array<u32>;
var<storage, read_write> found: array<atomic<u32>>;

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let at = group_number(id) * {{ threads }}u + thread;
    if at < params.words {
        let word = source[params.offset + at];
        if (word << 1u) != 0u && word != 0x3f800000u {
            atomicStore(&found[0], 1u);
        }
    }
}
