// One multiplicative update of a block of a factor, written as it is and transposed.
// A thread takes 4 x 4 values, and a workgroup of 256 no workgroup memory.
{% include "lib/params.wgsl" %}
@group(0) @binding(0) var<storage, read> numerators: array<vec4f>;
@group(0) @binding(1) var<storage, read> denominators: array<vec4f>;
@group(0) @binding(2) var<storage, read_write> straight: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> turned: array<vec4f>;
@group(0) @binding(4) var<uniform> params: Params;

fn updated(row: u32, quad: u32) -> vec4f {
    let at = row * params.quads + quad;
    let denominator = denominators[row * params.denominator_stride + quad];
    let ratio = numerators[at] / select(denominator, vec4f(params.floor), denominator < vec4f(0x1p-126f));
    // A ratio can overflow only where the value is nearly zero, and zero must stay zero.
    let value = straight[at] * min(ratio, vec4f(1e30));
    let kept = select(value, vec4f(), value < vec4f(params.least));
    straight[at] = kept;
    return kept;
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    // Neighbouring threads cover two bands of four rows, so that both copies get whole memory sectors.
    let number = group_number(id) * 256u + thread;
    let quad = number / 2u % params.quads;
    let band = number / 2u / params.quads * 2u + number % 2u;
    if band >= params.bands {
        return;
    }
    let columns = transpose(mat4x4f({% for r in range(4) %}updated(4u * band + {{ r }}u, quad), {% endfor %}));
{% for c in range(4) %}
    turned[(4u * quad + {{ c }}u) * params.bands + band] = columns[{{ c }}];
{% endfor %}
}
