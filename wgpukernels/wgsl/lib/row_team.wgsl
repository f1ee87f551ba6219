// A team of 8 lanes sweeps one row of a `Chunk`, and a workgroup of 256 takes 32 rows.
//
// They are bound for panels of `params.panel` rows, each feature-major and `params.depth` words deep.
// Component i of a panel's vec4 number v is row i * panel / 4 + v, so that neighbouring threads of the
// tile loop own neighbouring columns of the result. A panel of one row is plain row-major order.
{% include "lib/chunk.wgsl" %}
@group(0) @binding(0) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<storage, read> columns: array<{{ "vec2f" if weighted else "u32" }}>;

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

struct Seat {
    lane: u32,
    row: u32,
    first_word: u32,  // in the panels
    is_written: bool,
}

fn take_seat(group: u32, index: u32) -> Seat {
    // Eight neighbouring threads write neighbouring words: partly written memory sectors are slow.
    let slot = select(index % 8u + index / 64u * 8u, index / LANES, params.panel == 1u);
    let lane = select(index / 8u, index, params.panel == 1u) % LANES;
    let place = group * ROWS + slot;
    thread = slot * LANES + lane;
    let in_panel = place % params.panel;
    let row = place - in_panel + in_panel % 4u * (params.panel / 4u) + in_panel / 4u;
    row_start = source_start(row);
    row_length = select(0u, params.dim, row < params.rows);
    return Seat(lane, row, (place - in_panel) * params.depth + in_panel, place < params.padded_rows);
}

