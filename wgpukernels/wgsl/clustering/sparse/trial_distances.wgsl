// Turns the rows' square distances from the candidates of k-means++ into the distances that potentials.wgsl reads.
//
// A thread takes one pair, with no workgroup memory.
{% include "lib/float.wgsl" %}
var<storage, read> matrix: array<f32>;
var<storage, read_write> distances: array<f32>;

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = group_number(id) * {{ threads }}u + thread;
    if item < params.k * params.rows {
        let square = matrix[item % params.rows * 4u * params.centre_quads + item / params.rows];
        distances[item] = times_pow2(root(square), -exponent(params.scale));
    }
}
