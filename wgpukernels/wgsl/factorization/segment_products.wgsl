// A sparse matrix times a dense one, for each segment of its rows: see factorization/sparse_data.py.
//
// A thread takes one quad of one segment's product, with no workgroup memory.
var<storage, read> starts: array<u32>;
var<storage, read> columns: array<u32>;
var<storage, read> values: array<f32>;
var<storage, read> other: array<vec4f>;
var<storage, read_write> partials: array<vec4f>;

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = group_number(id) * {{ threads }}u + thread;
    if item >= params.segments * params.quads {
        return;
    }
    let end = starts[item / params.quads + 1u];
    var sum = vec4f();
    for (var first = starts[item / params.quads]; first < end; first += 4u) {
{% for i in range(4) %}
        let at{{ i }} = min(first + {{ i }}u, end - 1u);
        let term{{ i }} = select(0.0, values[at{{ i }}], first + {{ i }}u < end) * other[columns[at{{ i }}] * params.quads + item % params.quads];
{% endfor %}
        sum += (term0 + term1) + (term2 + term3);
    }
    partials[item] = sum;
}
