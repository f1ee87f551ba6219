// Finds each row's nearest centre among its square distances, and writes what assign.wgsl does.
//
// A thread takes one row, with no workgroup memory.
{% import "clustering/lib/centres.wgsl" as centres %}
{% include "lib/float.wgsl" %}
{% include "lib/row_stats.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "lib/hash.wgsl" %}
{{ centres.declare_weights(cosine) }}
var<storage, read> matrix: array<vec4f>;
var<storage, read_write> entries: array<vec2u>;
var<storage, read_write> squares: array<u32>;
var<storage, read_write> tallies: array<vec4u>;

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = group_number(id) * {{ threads }}u + thread;
    if row < params.rows {
        var best = EMPTY;
        for (var quad = 0u; quad < params.centre_quads; quad++) {
            let found = matrix[row * params.centre_quads + quad];
            let bits = select(bitcast<vec4u>(found), vec4u(), found <= vec4f(params.noise));
{% for i in range(4) %}
            best = select(best, vec2u(bits[{{ i }}], min(4u * quad + {{ i }}u, params.k - 1u)), bits[{{ i }}] < best.x);
{% endfor %}
        }
{{ centres.store_assignment("true", "f32(is_normal(weight))") }}
    }
}
