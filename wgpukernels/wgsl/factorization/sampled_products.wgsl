// The product of two factors at the entries of a sparse matrix. With `divides`, it gives each entry over that
// product, which is first raised to `params.floor`.
//
// A workgroup takes one segment, and a thread one entry at a time. It has no workgroup memory.
var<storage, read> starts: array<u32>;
var<storage, read> owners: array<u32>;
var<storage, read> columns: array<u32>;
{% if divides %}
var<storage, read> values: array<f32>;
{% endif %}
var<storage, read> factor: array<vec4f>;
var<storage, read> other: array<vec4f>;
var<storage, read_write> output: array<f32>;

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let segment = group_number(id);
    if segment >= params.groups {
        return;
    }
    let row = owners[segment] * params.quads;
    for (var at = starts[segment] + thread; at < starts[segment + 1u]; at += {{ threads }}u) {
        let column = columns[at] * params.quads;
        var sums = vec4f();
        for (var quad = 0u; quad < params.quads; quad += 2u) {
            sums += fma(factor[row + quad], other[column + quad], factor[row + quad + 1u] * other[column + quad + 1u]);
        }
        let product = (sums.x + sums.y) + (sums.z + sums.w);
        output[at] = {{ "values[at] / max(product, params.floor)" if divides else "product" }};
    }
}
