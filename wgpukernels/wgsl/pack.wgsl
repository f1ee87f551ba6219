// Prepares rows for a metric, and lays them out for the kernel that reads them.
//
// A workgroup takes 32 rows, with 8 lanes on each, and 1 KiB of workgroup memory. It sweeps them once
// for each statistic that the written values need, and once more to write panels, which zeros pad.
//
// Forms:
//   plain    the values as they are
//   normed   the same; the note holds the squared norm
//   moved    less the origin from survey.wgsl; the note is the squared norm alone, or UNSUITED
//   unit     scaled to norm 1; a zero row stays zero, and one that is not finite becomes NaN
//   centred  the same, after subtracting the row's mean
//   shares   scaled to sum 1, unless it has a negative value or no other
//   truth    1 where non-zero and 0 elsewhere
//   bits     the same, 32 to a word; the note holds the count
//   label    words that are equal exactly where the floats are
//
// If `weighted`, each feature has a factor and a weight in `columns`: see `distance/weighting.py`.
{% set one_sweep = form in ("plain", "normed", "moved") %}
{% include "lib/params.wgsl" %}
{% include "lib/float.wgsl" %}
{% include "lib/notes.wgsl" %}
{% include "lib/row_team.wgsl" %}
@group(0) @binding(3) var<storage, read_write> packed: array<u32>;
@group(0) @binding(4) var<storage, read_write> notes: array<u32>;
@group(0) @binding(5) var<uniform> params: Params;

{% if weighted %}
fn weights(first: u32) -> vec4f {
    let at = select(vec4u(), features(first), in_row(first));
    return select(vec4f(), vec4f({% for i in "xyzw" %}columns[at.{{ i }}].y, {% endfor %}), in_row(first));
}

{% endif %}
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
    let seat = take_seat(group, index);
    let lane = seat.lane;

    var largest = vec4u();
    var smallest = vec4u();
    var squares = vec4f();
{% if form == "moved" %}
    if columns[0] > params.most_cancelled {
        if seat.is_written && lane == 0u {
            notes[seat.row] = UNSUITED;
        }
        return;
    }
{% elif not one_sweep %}
    for (var k = lane; k < params.dim; k += 8u * LANES) {
    {% for step in range(2) %}
        let size{{ step }} = load(k + {{ 4 * step }}u * LANES) & vec4u(~SIGN_BIT);
    {% endfor %}
        largest = max(largest, max(size0, size1));
    {% for step in range(2) if form == "unit" %}
        squares = fma(bitcast<vec4f>(size{{ step }}), bitcast<vec4f>(size{{ step }}), squares);
    {% endfor %}
    }
    let peak = row_max(largest);
    var note = range_note(peak, 0u);
{% endif %}
{% if form == "bits" %}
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
    // A row of ordinary size has its squares already, but for their scale.
    let power = exponent(from_bits(peak));
    let summed = {{ "abs(power) <= 30" if form == "unit" else "false" }};
    squares = select(vec4f(), vec4f({% for i in "xyzw" %}times_pow2(squares.{{ i }}, -2 * power), {% endfor %}), summed);
    for (var k = lane; k < params.dim && !summed; k += 4u * LANES) {
        let value = {{ value }};
        squares = fma(value, value, squares);
    }
    let squared_norm = row_sum(squares);
    let directed = peak < INF_BITS && squared_norm > 0.0;
    let inverse_norm = select(0.0, inverseSqrt(squared_norm), directed);
    note = (note & NOT_FINITE) | select(NO_DIRECTION, 0u, directed);
{% endif %}

    for (var k = lane; k < params.depth && seat.is_written; k += 4u * LANES) {
{% if one_sweep %}
    {% if form == "moved" %}
        let at = 1u + select(vec4u(), features(k), in_row(k));
        let origin = bitcast<vec4f>(vec4u({% for i in "xyzw" %}columns[at.{{ i }}], {% endfor %}));
        let words = select(vec4u(), bitcast<vec4u>(bitcast<vec4f>(load(k)) - origin), in_row(k));
    {% else %}
        let words = load(k);
    {% endif %}
        let size = words & vec4u(~SIGN_BIT);
        largest = max(largest, size);
        smallest = max(smallest, vec4u() - size);
        squares = fma(bitcast<vec4f>(size), bitcast<vec4f>(size), squares);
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
            packed[seat.first_word + features(k)[{{ i }}] * params.panel] = words[{{ i }}];
        }
{% endfor %}
    }
{% if form == "plain" %}
    let note = range_note(row_max(largest), row_max(smallest));
{% elif form == "normed" %}
    let note = range_note(row_max(largest), 0u) | (bitcast<u32>(row_sum(squares)) & ~FLAGS);
{% elif form == "moved" %}
    let note = magnitude(row_sum(squares));
{% endif %}
    if seat.is_written && lane == 0u {
        notes[seat.row] = note;
    }
}
