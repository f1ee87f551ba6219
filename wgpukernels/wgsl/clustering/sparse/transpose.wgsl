// Copies the centres so that those of one column are together, and writes their squares as the leaves of `tree`.
//
// A thread takes four centres of one column, with no workgroup memory. The last centre pads the last four.
{% import "sparse/lib/values.wgsl" as values %}
{% include "lib/float.wgsl" %}
{% include "lib/encodings/float64.wgsl" %}
{% include "metrics/lib/joins.wgsl" %}
{{ values.declare("centres", wide) }}
var<storage, read_write> transposed: array<vec4u>;
var<storage, read_write> tree: array<vec4f>;

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = group_number(id) * {{ threads }}u + thread;
    if item >= params.dim * params.centre_quads {
        return;
    }
    let own = min(4u * (item % params.centre_quads) + vec4u(0u, 1u, 2u, 3u), vec4u(params.k - 1u));
    let at = own * 4u * params.quads + item / params.centre_quads;
{% if wide %}
    transposed[2u * item] = vec4u(centres_raw[at.x], centres_raw[at.y]);
    transposed[2u * item + 1u] = vec4u(centres_raw[at.z], centres_raw[at.w]);
{% else %}
    transposed[item] = bitcast<vec4u>(centres_values(at).high);
{% endif %}
    let scaled = fenced(centres_values(at).high * params.scale);
    tree[params.dim * params.centre_quads + item] = scaled * scaled;
}
