// One multiplicative update of a block of a factor, written as it is and transposed.
// A thread takes 4 x 4 values, with no workgroup memory.
var<storage, read> numerators: array<vec4f>;
var<storage, read> denominators: array<vec4f>;
var<storage, read_write> row_major: array<vec4f>;
var<storage, read_write> transposed: array<vec4f>;

fn updated(row: u32, quad: u32) -> vec4f {
    let at = row * params.quads + quad;
    let denominator = denominators[row * params.denominator_stride + quad] + params.l1 + params.l2 * row_major[at];
    let ratio = numerators[at] / select(denominator, vec4f(params.floor), denominator < vec4f(0x1p-126f));
    // A ratio can overflow only where the value is nearly zero, and zero must stay zero.
    let value = row_major[at] * min(ratio, vec4f(1e30));
    let kept = select(value, vec4f(), value < vec4f(params.least));
    row_major[at] = kept;
    return kept;
}

const THREADS = {{ threads }}u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    // Neighbouring threads cover two bands of four rows, so that both copies get whole memory sectors.
    let number = group_number(id) * THREADS + thread;
    let quad = number / 2u % params.quads;
    let band = number / 2u / params.quads * 2u + number % 2u;
    if band >= params.bands {
        return;
    }
    let columns = transpose(mat4x4f({% for r in range(4) %}updated(4u * band + {{ r }}u, quad), {% endfor %}));
{% for c in range(4) %}
    transposed[(4u * quad + {{ c }}u) * params.bands + band] = columns[{{ c }}];
{% endfor %}
}
