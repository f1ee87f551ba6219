// Copies rotated or quantized rows, and gives each the cross terms that let it be compared with rows of any other axis.
// metrics/lib/estimates.wgsl defines them. `axes` are rotated as the rows are.
//
// A workgroup of 32 takes one row, with 128 bytes of workgroup memory.
{% import "lib/chunk.wgsl" as chunk %}
{% include "lib/float.wgsl" %}
{% include "lib/row_stats.wgsl" %}
{% include "index/lib/row_sums.wgsl" %}
{{ chunk.declare(format) }}
var<storage, read> axes: array<vec4f>;
var<storage, read_write> copied: array<u32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) index: u32) {
    let row = group_number(id);
    if row >= params.groups {
        return;
    }
    thread = index;
    let start = source_start(row);
    let trailer = source_trailer(start);
    let own = trailer.y & params.axis_mask;
    let quads = params.dim / 4u;
    let words = params.dim / PER_WORD;
    let first = row * (words + 8u);
    for (var word = thread; word < words; word += THREADS) {
        copied[first + word] = source_word(start + word);
    }

    // Quantizing leaves a little of the rest along its own axis, which is no part of the row.
    var products = vec4f();
    for (var quad = thread; quad < quads; quad += THREADS) {
        products = fma(bitcast<vec4f>(source_quad(start, quad)), axes[own * quads + quad], products);
    }
    let stray = row_sum(products);

    var pair = 0u;
    for (var other = params.zero; other <= AXIS_BITS; other++) {
        var terms = vec4f();
        for (var quad = thread; quad < quads; quad += THREADS) {
            let axis = axes[own * quads + quad];
            let apart = axes[other * quads + quad] - axis;
            let rest = fma(vec4f(-stray), axis, bitcast<vec4f>(source_quad(start, quad))) * from_bits(trailer.y & ~AXIS_BITS);
            terms = fma(apart, fma(vec4f(-0.25 * from_bits(trailer.z)), apart, rest), terms);
        }
        pair = (pair >> 16u) | ((bitcast<u32>(row_sum(terms)) + 0x8000u) & 0xffff0000u);
        if thread == 0u && other % 2u == 1u {
            copied[first + words + 4u + other / 2u] = pair;
        }
    }
    if thread < 4u {
        let head = vec4u(trailer.x, (trailer.y & ~AXIS_BITS) | own, trailer.z, trailer.w);
        copied[first + words + thread] = head[thread];
    }
}
