// How pack.wgsl reads and writes a row: a team of 8 lanes sweeps it, each taking four features a step.
//
// The output is panels of `params.panel` rows, each feature-major and `params.depth` words deep, padded with
// zeros. Component i of a panel's vec4 number v is row i * panel / 4 + v, so that neighbouring threads of the
// tile loop own neighbouring columns of the result. A panel of one row is plain row-major order.

const LANES = 8u;
const ROWS = 32u;
const STRIDE = 4u * LANES;  // from one step's first feature to the next one's

var<workgroup> shares: array<u32, 256>;

var<private> thread: u32;
var<private> lane: u32;
var<private> row_start: u32;
var<private> row_length: u32;  // 0 in a row of padding
var<private> first_word: u32;  // of the row in the panels
var<private> is_written: bool;  // false past the last panel

// Sets this thread's variables, and gives its row.
fn join_team(group: u32, index: u32) -> u32 {
    // Eight neighbouring threads write neighbouring words: partly written memory sectors are slow.
    let slot = select(index % 8u + index / 64u * 8u, index / LANES, params.panel == 1u);
    lane = select(index / 8u, index, params.panel == 1u) % LANES;
    thread = slot * LANES + lane;
    let place = group * ROWS + slot;
    let in_panel = place % params.panel;
    let row = place - in_panel + in_panel % 4u * (params.panel / 4u) + in_panel / 4u;
    row_start = source_start(row);
    row_length = select(0u, params.dim, row < params.rows);
    first_word = (place - in_panel) * params.depth + in_panel;
    is_written = place < params.padded_rows;
    return row;
}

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

// The factors (column 0) or the weights (column 1) of a step's features.
fn weighting_at(first: u32, column: u32) -> vec4f {
    let at = select(vec4u(), features(first), in_row(first));
    return vec4f(weighting_of(at.x)[column], weighting_of(at.y)[column], weighting_of(at.z)[column], weighting_of(at.w)[column]);
}

// The float32 bits of a step's features, times their factors. Those past the row's end are zero.
fn load(first: u32) -> vec4u {
    var bits = source_values(row_start, select(vec4u(), features(first), in_row(first)));
    if WEIGHTED {
        bits = bitcast<vec4u>(bitcast<vec4f>(bits) * weighting_at(first, 0u));
    }
    return select(vec4u(), bits, in_row(first));
}

fn magnitudes(bits: vec4u) -> vec4u {
    return bits & vec4u(magnitude_mask());
}

fn are_true(first: u32) -> vec4<bool> {
    return magnitudes(load(first)) != vec4u();
}

// The bits of the row's largest magnitude.
fn row_peak() -> u32 {
    var largest = vec4u();
    for (var k = lane; k < params.dim; k += 2u * STRIDE) {
        largest = max(largest, max(magnitudes(load(k)), magnitudes(load(k + STRIDE))));
    }
    return row_max(largest);
}

// Whether a step that starts here has words to write.
fn writes_at(first: u32) -> bool {
    return first < feature_words() && is_written;
}

fn write_word(place: u32, word: u32) {
    if place < params.depth {
        packed[first_word + place * params.panel] = word;
    }
}

// Writes one of the VALUE_WORDS neighbouring words of each of a step's features.
fn write_part(first: u32, part: u32, words: vec4u) {
    let places = VALUE_WORDS * features(first) + part;
    write_word(places.x, words.x);
    write_word(places.y, words.y);
    write_word(places.z, words.z);
    write_word(places.w, words.w);
}

fn write_step(first: u32, words: vec4u) {
    write_part(first, 0u, words);
}

