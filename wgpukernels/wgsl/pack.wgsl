// Prepares rows for a metric, and lays them out for the kernel that reads them.
//
// A workgroup takes 32 rows, with 8 lanes on each, and 1 KiB of workgroup memory. It sweeps them once
// for each statistic that the form needs, and once more to write.
//
// The output is panels of `params.panel` rows, each feature-major and zero-padded to `params.depth`.
// Component i of a panel's vec4 number v is row i * panel / 4 + v, so that neighbouring threads of the
// tile loop own neighbouring columns of the result. A panel of one row is plain row-major order.
//
// Forms:
//   plain    the values as they are
//   normed   the same; the note holds the squared norm
//   unit     scaled to norm 1; a zero row stays zero, and one that is not finite becomes NaN
//   centred  the same, after subtracting the row's mean
//   shares   scaled to sum 1, unless it has a negative value or no other
//   truth    1 where non-zero and 0 elsewhere
//   bits     the same, 32 to a word; the note holds the count
//   label    words that are equal exactly where the floats are
//
// If `weighted`, each feature has a factor and a weight in `columns`: see `distance/weighting.py`.
{% include "lib/params.wgsl" %}
{% include "lib/float.wgsl" %}
{% include "lib/notes.wgsl" %}
{% include "lib/chunk.wgsl" %}
@group(0) @binding(0) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<storage, read> columns: array<vec2f>;
@group(0) @binding(3) var<storage, read_write> packed: array<u32>;
@group(0) @binding(4) var<storage, read_write> notes: array<u32>;
@group(0) @binding(5) var<uniform> params: Params;

const LANES = 8u;
const ROWS = 32u;

var<workgroup> shares: array<u32, 256>;
var<private> thread: u32;
var<private> row_start: u32;
var<private> row_length: u32;

// Gives every lane the values of all eight.
fn exchange(mine: u32) -> array<vec4u, 2> {
    workgroupBarrier();
    shares[thread] = mine;
    workgroupBarrier();
    let at = thread & ~(LANES - 1u);
    return array(
        vec4u(shares[at], shares[at + 1u], shares[at + 2u], shares[at + 3u]),
        vec4u(shares[at + 4u], shares[at + 5u], shares[at + 6u], shares[at + 7u]),
    );
}

fn row_max(mine: vec4u) -> u32 {
    let lanes = exchange(max(max(mine.x, mine.y), max(mine.z, mine.w)));
    let most = max(lanes[0], lanes[1]);
    return max(max(most.x, most.y), max(most.z, most.w));
}

fn row_sum(mine: vec4f) -> f32 {
    let lanes = exchange(bitcast<u32>(dot(mine, vec4f(1.0))));
    return dot(bitcast<vec4f>(lanes[0]) + bitcast<vec4f>(lanes[1]), vec4f(1.0));
}

// The four features that a lane takes in one step.
fn features(first: u32) -> vec4u {
    return first + vec4u(0u, 1u, 2u, 3u) * LANES;
}

fn in_row(first: u32) -> vec4<bool> {
    return features(first) < vec4u(row_length);
}

fn load(first: u32) -> vec4u {
    let at = select(vec4u(), features(first), in_row(first));
    let bits = vec4u(
{% for i in "xyzw" %}
{% if from_bits %}
        ((source[row_start + at.{{ i }} / 32u] >> (at.{{ i }} % 32u)) & 1u) * ONE_BITS,
{% elif half %}
        bitcast<u32>(unpack2x16float(source[row_start + at.{{ i }} / 2u] >> (at.{{ i }} % 2u * 16u)).x),
{% else %}
        source[row_start + at.{{ i }}],
{% endif %}
{% endfor %}
    );
{% if weighted and form in ("plain", "unit", "centred") %}
    let factors = vec4f({% for i in "xyzw" %}columns[at.{{ i }}].x, {% endfor %});
    return select(vec4u(), bitcast<vec4u>(bitcast<vec4f>(bits) * factors), in_row(first));
{% else %}
    return select(vec4u(), bits, in_row(first));
{% endif %}
}

fn weights(first: u32) -> vec4f {
    let at = select(vec4u(), features(first), in_row(first));
    return select(vec4f(), vec4f({% for i in "xyzw" %}columns[at.{{ i }}].y, {% endfor %}), in_row(first));
}

fn is_true(first: u32) -> vec4<bool> {
    return (load(first) << vec4u(1u)) != vec4u();
}

fn truth_word(word: u32) -> u32 {
    var bits = vec4u();
{% for first in range(8) %}
    bits |= vec4u(is_true(32u * word + {{ first }}u)) << features({{ first }}u);
{% endfor %}
    return bits.x | bits.y | bits.z | bits.w;
}

fn deviation(first: u32, peak: u32, origin: f32, mean: f32) -> vec4f {
    // Masking in between keeps fast-math compilers from adding the two offsets first.
    let moved = select(vec4f(), rescale(load(first), peak) - origin, in_row(first));
    return select(vec4f(), moved - mean, in_row(first));
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) index: u32) {
    let group = group_number(id);
    if group >= params.groups {
        return;
    }
    // Eight neighbouring threads write neighbouring words: partly written memory sectors are slow.
    let slot = select(index % 8u + index / 64u * 8u, index / LANES, params.panel == 1u);
    let lane = select(index / 8u, index, params.panel == 1u) % LANES;
    let place = group * ROWS + slot;
    thread = slot * LANES + lane;
    let in_panel = place % params.panel;
    let row = place - in_panel + in_panel % 4u * (params.panel / 4u) + in_panel / 4u;
    row_start = source_start(row);
    row_length = select(0u, params.dim, row < params.rows);

    var largest = vec4u();
    var smallest = vec4u();
    var squares = vec4f();
    for (var k = lane; k < params.dim; k += 4u * LANES) {
        let size = load(k) & vec4u(~SIGN_BIT);
        largest = max(largest, size);
        smallest = max(smallest, vec4u() - size);
{% if form == "normed" %}
        squares = fma(bitcast<vec4f>(size), bitcast<vec4f>(size), squares);
{% endif %}
    }
    let peak = row_max(largest);
    var note = range_note(peak, {{ "row_max(smallest)" if form == "plain" else "0u" }});
{% if form == "normed" %}
    note |= bitcast<u32>(row_sum(squares)) & ~FLAGS;
{% elif form == "bits" %}
    var count = vec4f();
    for (var k = lane; k < params.dim; k += 4u * LANES) {
        count += vec4f(is_true(k));
    }
    note |= u32(row_sum(count)) << 8u;
{% elif form == "shares" %}
    var parts = vec4f();
    var negative = vec4u();
    for (var k = lane; k < params.dim; k += 4u * LANES) {
        parts += rescale(load(k), peak);
        negative |= vec4u(load(k) - vec4u(SIGN_BIT + 1u) < vec4u(INF_BITS));
    }
    let inverse_total = 1.0 / row_sum(parts);
    note = (note & NOT_FINITE) | select(0u, NO_DIRECTION, row_max(negative) == 1u || peak == 0u);
{% elif form in ("unit", "centred") %}
    {% if form == "centred" %}
    // Measuring from one of its values keeps a large offset out of the mean, and makes a constant row zero.
    {% if weighted %}
    // A weight's leading bits, above its feature's number.
    const FEATURE_BITS = 0x1ffffu;
    var heaviest = vec4u();
    for (var k = lane; k < params.dim; k += 4u * LANES) {
        heaviest = max(heaviest, (bitcast<vec4u>(weights(k)) & vec4u(~FEATURE_BITS)) | features(k));
    }
    {% endif %}
    let origin = rescale(load({{ "row_max(heaviest) & FEATURE_BITS" if weighted else "0u" }}), peak).x;
    var total = vec4f();
    for (var k = lane; k < params.dim; k += 4u * LANES) {
        total += deviation(k, peak, origin, 0.0){{ " * weights(k)" if weighted }};
    }
    let mean = row_sum(total){{ " / f32(max(params.dim, 1u))" if not weighted }};
    {% set value = "deviation(k, peak, origin, mean)" ~ (" * sqrt(weights(k))" if weighted else "") %}
    {% else %}
    {% set value = "rescale(load(k), peak)" %}
    {% endif %}
    for (var k = lane; k < params.dim; k += 4u * LANES) {
        let value = {{ value }};
        squares = fma(value, value, squares);
    }
    let squared_norm = row_sum(squares);
    let directed = peak < INF_BITS && squared_norm > 0.0;
    let inverse_norm = select(0.0, inverseSqrt(squared_norm), directed);
    note = (note & NOT_FINITE) | select(NO_DIRECTION, 0u, directed);
{% endif %}

    if place >= params.padded_rows {
        return;
    }
    if lane == 0u {
        notes[row] = note;
    }
    let first_word = (place - in_panel) * params.depth + in_panel;
    for (var k = lane; k < params.depth; k += 4u * LANES) {
{% if form in ("plain", "normed") %}
        let words = load(k);
{% elif form == "truth" %}
        let words = select(vec4u(), vec4u(ONE_BITS), is_true(k));
{% elif form == "bits" %}
        let words = vec4u({% for i in "xyzw" %}truth_word(features(k).{{ i }}), {% endfor %});
{% elif form == "shares" %}
        // Dividing by an infinite sum leaves NaN for each inf and zero elsewhere.
        let spoilt = in_row(k) & (vec4(peak > INF_BITS) | (load(k) == vec4u(INF_BITS)));
        let shares = select(vec4f(), rescale(load(k), peak) * inverse_total, note == 0u);
        let words = select(bitcast<vec4u>(shares), vec4u(NAN_BITS), spoilt);
{% elif form == "label" %}
        // Minus zero equals zero. NaN equals nothing, so each operand gets a NaN of its own.
        let size = load(k) & vec4u(~SIGN_BIT);
        let number = select(load(k), vec4u(), size == vec4u());
        let words = select(number, vec4u(NAN_BITS + params.side), size > vec4u(INF_BITS));
{% else %}
        let words = select(vec4u(NAN_BITS), bitcast<vec4u>({{ value }} * inverse_norm), peak < INF_BITS);
{% endif %}
{% for i in range(4) %}
        if features(k)[{{ i }}] < params.depth {
            packed[first_word + features(k)[{{ i }}] * params.panel] = words[{{ i }}];
        }
{% endfor %}
    }
}
