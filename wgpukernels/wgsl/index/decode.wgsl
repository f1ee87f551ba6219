// Gives the float32 rows that quantized ones stand for, by undoing rotate.wgsl.
//
// A workgroup of 32 takes one row, with 128 bytes of workgroup memory. An output row has `params.width` values,
// and as many again, since each stage writes where the last one read.
{% import "lib/chunk.wgsl" as chunk %}
{% include "lib/float.wgsl" %}
{% include "index/lib/rotation.wgsl" %}
{{ chunk.declare(format) }}
var<storage, read> axis: array<vec4f>;
var<storage, read_write> decoded: array<f32>;

fn load_quad(at: u32) -> vec4f {
    return vec4f(decoded[at], decoded[at + 1u], decoded[at + 2u], decoded[at + 3u]);
}

fn store_quad(at: u32, apart: u32, values: vec4f) {
    decoded[at] = values.x;
    decoded[at + apart] = values.y;
    decoded[at + 2u * apart] = values.z;
    decoded[at + 3u * apart] = values.w;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) index: u32) {
    let row = group_number(id);
    if row >= params.groups {
        return;
    }
    thread = index;
    let start = source_start(row);
    let trailer = bitcast<vec4f>(source_trailer(start));
    let quads = params.width / 4u;
    let halves = vec2u(2u * row, 2u * row + 1u) * params.width;
    for (var quad = thread; quad < quads; quad += THREADS) {
        store_quad(halves[params.stages % 2u] + 4u * quad, 1u, bitcast<vec4f>(source_quad(start, quad)) * trailer.x);
    }
    for (var left = params.stages; left > 0u; left--) {
        storageBarrier();
        for (var quad = thread; quad < quads; quad += THREADS) {
            let bits = bitcast<vec4u>(mixed_quad(load_quad(halves[left % 2u] + 4u * quad)));
            store_quad(halves[1u - left % 2u] + quad, quads, bitcast<vec4f>(flipped(bits, quad, left - 1u)));
        }
    }
    storageBarrier();

    var products = vec4f();
    for (var quad = thread; quad < quads; quad += THREADS) {
        products = fma(load_quad(halves.x + 4u * quad), axis[quad], products);
    }
    let missing = trailer.z - row_sum(products);
    let size = select(1.0, trailer.w, params.by_direction == 1u);
    for (var quad = thread; quad < quads; quad += THREADS) {
        let at = halves.x + 4u * quad;
        store_quad(at, 1u, fma(vec4f(missing), axis[quad], load_quad(at)) * size);
    }
}
