// Adds up the matrices that product.wgsl wrote for the splits of a depth, in a fixed order.
// A workgroup takes 16 vec4s, with 16 lanes on each, and 4 KiB of workgroup memory.
var<storage, read> partials: array<vec4f>;
var<storage, read_write> output: array<vec4f>;

var<workgroup> shares: array<vec4f, 256>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let quad = group_number(id) * 16u + thread % 16u;
    var sum = vec4f();
    for (var split = thread / 16u; split < params.splits; split += 16u) {
        sum += partials[split * params.quads + min(quad, params.quads - 1u)];
    }
    shares[thread] = sum;
    workgroupBarrier();
    if thread < 16u && quad < params.quads {
{% for lane in range(1, 16) %}
        sum += shares[thread + {{ 16 * lane }}u];
{% endfor %}
        if params.adding == 1u {
            sum += output[quad];
        }
        output[quad] = sum;
    }
}
