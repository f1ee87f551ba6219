// Copies rows into an index, and finds each one's largest magnitude for the host to check.
// A workgroup takes 32 rows, with 8 lanes on each, and no workgroup memory.
{% include "lib/params.wgsl" %}
{% include "lib/float.wgsl" %}
{% include "lib/chunk.wgsl" %}
@group(0) @binding(0) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<storage, read_write> stored: array<u32>;
@group(0) @binding(3) var<storage, read_write> peaks: array<atomic<u32>>;
@group(0) @binding(4) var<uniform> params: Params;

const LANES = 8u;

// Rounds to nearest even, as NumPy does. `pack2x16float` may round either way.
fn half_of(bits: u32) -> u32 {
    let size = bits & ~SIGN_BIT;
    let normal = (size - (112u << 23u) + 0xfffu + ((size >> 13u) & 1u)) >> 13u;
    let denormal = u32(round(bitcast<f32>(min(size, ONE_BITS)) * 0x1p24f));
    return select(denormal, normal, size >= 113u << 23u) | ((bits >> 16u) & 0x8000u);
}

fn feature(start: u32, number: u32) -> u32 {
    return select(0u, source[start + min(number, params.dim - 1u)], number < params.dim);
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = group_number(id) * 32u + thread / LANES;
    if row >= params.rows {
        return;
    }
    let start = source_start(row);
    var peak = 0u;
    for (var at = thread % LANES; at < params.stride; at += LANES) {
{% if half and not from_half %}
        let low = feature(start, 2u * at);
        let high = feature(start, 2u * at + 1u);
        peak = max(peak, max(low & ~SIGN_BIT, high & ~SIGN_BIT));
        let word = (half_of(low) & 0xffffu) | (half_of(high) << 16u);
{% elif half %}
        let word = source[start + at];
{% else %}
        let word = feature(start, at);
        peak = max(peak, word & ~SIGN_BIT);
{% endif %}
        stored[params.offset + row * params.stride + at] = word;
    }
{# float16 rows come from an index, which checked them when they were added. #}
{% if not from_half %}
    atomicMax(&peaks[params.first_peak + row], peak);
{% endif %}
}
