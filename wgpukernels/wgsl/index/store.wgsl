// Encodes float32 rows into an index, or copies float64 ones,
// padded with zeros, and finds each one's largest magnitude for the host to check.
// A workgroup takes 32 rows, with 8 lanes on each, and 1 KiB of workgroup memory.
{% import "lib/chunk.wgsl" as chunk %}
{% import "lib/encoding.wgsl" as coding %}
{% include "lib/float.wgsl" %}
{{ chunk.bind(format) }}
{{ coding.declare(encoding) }}
var<storage, read_write> stored: array<u32>;
var<storage, read_write> peaks: array<u32>;

const LANES = 8u;
const CODE_BITS = 32u / PER_WORD;

var<workgroup> lane_peaks: array<u32, 256>;

{% if encoding.is_wide %}
fn feature(start: u32, number: u32) -> u32 {
    return narrowed(Doubles(vec4u(source[start + 2u * number]), vec4u(source[start + 2u * number + 1u]))).x;
}

fn encoded_word(start: u32, word: u32) -> u32 {
    return select(0u, source[start + min(word, 2u * params.dim - 1u)], word < 2u * params.dim);
}
{% else %}
fn feature(start: u32, number: u32) -> u32 {
    return select(0u, source[start + min(number, params.dim - 1u)], number < params.dim);
}

fn encoded_word(start: u32, word: u32) -> u32 {
    var codes = 0u;
{% for place in range(encoding.per_word) %}
    let column{{ place }} = word * PER_WORD + {{ place }}u;
    codes = insertBits(codes, encode(feature(start, column{{ place }}), column{{ place }}), {{ place }}u * CODE_BITS, CODE_BITS);
{% endfor %}
    return codes;
}
{% endif %}

fn row_peak(start: u32, thread: u32) -> u32 {
    var peak = 0u;
    for (var number = thread % LANES; number < params.dim; number += LANES) {
        peak = max(peak, feature(start, number) & ~SIGN_BIT);
    }
    lane_peaks[thread] = peak;
    workgroupBarrier();
    for (var lane = 0u; lane < LANES; lane++) {
        peak = max(peak, lane_peaks[thread - thread % LANES + lane]);
    }
    return peak;
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = group_number(id) * 32u + thread / LANES;
    let start = source_start(row);
    let peak = row_peak(start, thread);
    if row >= params.rows {
        return;
    }
    if thread % LANES == 0u {
        peaks[params.first_peak + row] = peak;
    }
    for (var word = thread % LANES; word < params.stride; word += LANES) {
        stored[params.offset + row * params.stride + word] = encoded_word(start, word);
    }
}
