// Gives each new record of one page a 64-bit fingerprint, and its inverse norm if the metric needs unit rows.
// A workgroup takes 32 records, with 8 lanes on each, and 3 KiB of workgroup memory.
{% import "hnsw/lib/records.wgsl" as vectors %}
{% include "lib/float.wgsl" %}
{{ vectors.declare(records, "read_write") }}
var<storage, read_write> fingerprints: array<vec2u>;

const LANES = 8u;

var<workgroup> shares: array<array<u32, 3>, 256>;

// Each round spreads every bit over the word.
fn scramble(seed: vec4u, first: u32, second: u32) -> vec4u {
    var mixed = seed;
    mixed = (mixed ^ (mixed >> vec4u(16u))) * first;
    mixed = (mixed ^ (mixed >> vec4u(15u))) * second;
    return mixed ^ (mixed >> vec4u(16u));
}

fn values(node: u32, quad: u32) -> vec4u {
    let bits = bitcast<vec4u>(node_quad(node, quad));
    return {{ "bits" if records.encoding.is_verbatim else "select(bits, vec4u(), bits == vec4u(SIGN_BIT))" }};
}

// What tells wide values apart that narrow to the same float32.
fn rests(node: u32, quad: u32) -> vec4u {
    return {{ "scramble(dropped(load_record(node, quad)), 0x7feb352du, 0xc2b2ae35u)" if records.encoding.is_wide else "vec4u()" }};
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = group_number(id) * 32u + thread / LANES;
    let node = params.first + min(row, params.rows - 1u);
    let lane = thread % LANES;

    var low = vec4u();
    var high = vec4u();
    var largest = vec4u();
    for (var quad = lane; quad < QUADS; quad += LANES) {
        let bits = values(node, quad);
        let places = scramble(4u * quad + vec4u(1u, 2u, 3u, 4u), 0x9e3779b1u, 0x85ebca6bu) ^ rests(node, quad);
        low += scramble(bits ^ places, 0x85ebca6bu, 0xc2b2ae35u);
        high += scramble(bits + places * 0x9e3779b1u, 0x7feb352du, 0x846ca68bu);
        largest = max(largest, bits & vec4u(~SIGN_BIT));
    }
    shares[thread] = array(dot(low, vec4u(1u)), dot(high, vec4u(1u)), max(max(largest.x, largest.y), max(largest.z, largest.w)));
    workgroupBarrier();
    var fingerprint = vec2u();
    var peak = 0u;
    for (var other = thread - lane; other < thread - lane + LANES; other++) {
        fingerprint += vec2u(shares[other][0], shares[other][1]);
        peak = max(peak, shares[other][2]);
    }
    let writes = lane == 0u && row < params.rows;
    if writes {
        fingerprints[row] = fingerprint;
    }
{% if records.normalized %}

    var squares = vec4f();
    for (var quad = lane; quad < QUADS; quad += LANES) {
        let value = rescale(values(node, quad), peak);
        squares = fma(value, value, squares);
    }
    workgroupBarrier();
    shares[thread][0] = bitcast<u32>(dot(squares, vec4f(1.0)));
    workgroupBarrier();
    var squared_norm = 0.0;
    for (var other = thread - lane; other < thread - lane + LANES; other++) {
        squared_norm += bitcast<f32>(shares[other][0]);
    }
    if writes {
        let inverse_norm = times_pow2(1.0 / root(squared_norm), -exponent(from_bits(peak)));
        records0[record_start(node) + TRAILER].y = select(bitcast<u32>(inverse_norm), 0u, peak == 0u);
    }
{% endif %}
}
