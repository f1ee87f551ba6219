// Gives sparse rows their float32 values, at norm 1 if `unit`, and their stats.
//
// A workgroup of 32 threads takes one row, with 128 bytes of workgroup memory.
{% import "sparse/lib/values.wgsl" as values %}
{% include "lib/float.wgsl" %}
{% include "lib/row_stats.wgsl" %}
{% include "lib/encodings/float64.wgsl" %}
{% include "sparse/lib/stats.wgsl" %}
{{ values.declare("source", wide) }}
var<storage, read> structure: array<u32>;  // the rows' starts, and then the columns
var<storage, read_write> prepared: array<u32>;
var<storage, read_write> stats: array<Stats>;

const LANES = 32u;

var<workgroup> shares: array<u32, LANES>;

var<private> lane: u32;
var<private> end: u32;
// Of a wide row's largest value, where only its direction counts. float32 may not hold that.
var<private> top_exponent: u32;

fn combined(own: u32, adds: bool) -> u32 {
    workgroupBarrier();
    shares[lane] = own;
    for (var half = LANES / 2u; half > 0u; half /= 2u) {
        workgroupBarrier();
        if lane < half {
            let pair = vec2u(shares[lane], shares[lane + half]);
            shares[lane] = select(max(pair.x, pair.y), bitcast<u32>(from_bits(pair.x) + from_bits(pair.y)), adds);
        }
    }
    workgroupBarrier();
    return shares[0];
}

fn row_max(own: vec4u) -> u32 {
    return combined(max(max(own.x, own.y), max(own.z, own.w)), false);
}

fn row_sum(own: vec4f) -> f32 {
    return from_bits(combined(bitcast<u32>((own.x + own.y) + (own.z + own.w)), true));
}

fn entries_from(first: u32) -> vec4u {
    return first + vec4u(0u, 1u, 2u, 3u) * LANES;
}

// The bits of four values, which are zero past the row's end.
fn load(first: u32) -> vec4u {
    let at = min(entries_from(first), vec4u(end - 1u));
{% if wide and unit %}
    var values = source_doubles(at);
    let exponents = double_exponents(values);
    let moved = select(max(exponents + 1023u, vec4u(top_exponent)) - top_exponent, exponents, (exponents == vec4u(2047u)) | (exponents == vec4u()));
    values.high = (values.high & vec4u(0x800fffffu)) | (moved << vec4u(20u));
    let bits = narrowed(values);
{% else %}
    let bits = bitcast<vec4u>(source_values(at).high);
{% endif %}
    return select(vec4u(), bits, entries_from(first) < vec4u(end));
}

fn size_of(a: f32) -> f32 {
    return {{ size }};
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = group_number(id);
    if row >= params.groups {
        return;
    }
    lane = thread;
    end = structure[row + 1u];
    let start = structure[row] + lane;
{% if wide and unit %}
    var exponents = vec4u();
    for (var first = start; first < end; first += 4u * LANES) {
        exponents = max(exponents, double_exponents(source_doubles(min(entries_from(first), vec4u(end - 1u)))));
    }
    top_exponent = row_max(exponents);
{% endif %}
    var largest = vec4u();
    var negated_least = vec4u();
    for (var first = start; first < end; first += 4u * LANES) {
        let sizes = load(first) & vec4u(magnitude_mask());
        largest = max(largest, sizes);
        negated_least = max(negated_least, vec4u() - sizes);
    }
    let peak = row_max(largest);
    var flags = range_flags(peak, row_max(negated_least));
{% if unit %}
    var squares = vec4f();
    for (var first = start; first < end; first += 4u * LANES) {
        squares = fma(rescale(load(first), peak), rescale(load(first), peak), squares);
    }
    let square = row_sum(squares);
    let directed = peak - 1u < INF_BITS - 1u;
    let inverse_norm = select(0.0, inverseSqrt(square), directed);
    flags = (flags & NOT_FINITE) | select(NO_DIRECTION, 0u, directed);
{% endif %}
    var sizes = vec4f();
    for (var first = start; first < end; first += 4u * LANES) {
        let bits = {{ "bitcast<vec4u>(rescale(load(first), peak) * inverse_norm)" if unit else "load(first)" }};
{% for i in range(4) %}
        sizes[{{ i }}] += size_of(from_bits(bits[{{ i }}]));
        if entries_from(first)[{{ i }}] < end {
            prepared[entries_from(first)[{{ i }}]] = bits[{{ i }}];
        }
{% endfor %}
    }
    let size = row_sum(sizes);
    if lane == 0u {
        stats[row] = Stats(size, end - structure[row], flags);
    }
}
