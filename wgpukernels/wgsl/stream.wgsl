// Distances from a few queries to rows that are read once, where they lie. A pair's distance has the same
// bits whatever else is in the call, so every distance that a search returns comes from here.
//
// A workgroup takes {{ 256 // team }} rows and {{ queries }} queries, with {{ queries * (metric.terms | length) + 2 }} KiB of workgroup memory. A team of {{ team }} neighbouring
// lanes reads four rows, and holds them as the components of its vec4s. If a sum left float32's range,
// the workgroup makes a second attempt with scaling.
//
// Modes:
//   scores     writes a window of a matrix
//   distances  the same, with NaN for every pair that holds NaN or inf
//   count      counts each query's rows within a radius; word 0 tells of NaN or inf
//   groups     takes the rows of the groups that screen.wgsl ranked first, and writes entries
{% set raw = metric.reads_in_place %}
{% set unit = raw and metric.prepare == "unit" %}
{% set sums = range(metric.terms | length) %}
{% set word = metric.word %}
{% include "lib/params.wgsl" %}
{% include "lib/float.wgsl" %}
{% include "lib/notes.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "lib/chunk.wgsl" %}
{% with metric = metric.rescue or metric %}
{% include "lib/metric_math.wgsl" %}
{% endwith %}
@group(0) @binding(0) var<storage, read> source: array<{{ {1: "u32", 2: "vec2u", 4: "vec4u"}[load_words] }}>;
@group(0) @binding(2) var<storage, read> source_notes: array<u32>;
@group(0) @binding(3) var<storage, read> queries: array<vec4<{{ word }}>>;
@group(0) @binding(4) var<storage, read> query_notes: array<u32>;
@group(0) @binding(5) var<storage, read> ranked: array<vec2u>;
@group(0) @binding(6) var<storage, read> columns: array<vec2f>;
@group(0) @binding(7) var<storage, read_write> output: array<{{ {"count": "atomic<u32>", "groups": "vec2u"}.get(mode, "f32") }}>;
@group(0) @binding(8) var<uniform> params: Params;

const THREADS = 64u;
const TEAM = {{ team }}u;
const TEAMS = THREADS / TEAM;
const SLOTS = 4u * TEAMS;
const QUERIES = {{ queries }}u;

// Each lane's shares: a plane for each query and sum, and two about the rows. The gap spreads lanes over the banks.
const PEAKS = QUERIES * {{ sums | length }}u;
const {{ "SQUARES" if unit else "LEASTS" }} = PEAKS + 1u;
const LANE_WORDS = (PEAKS + 2u) * SLOTS + 4u;
var<workgroup> shares: array<u32, TEAM * LANE_WORDS>;
var<workgroup> retry: atomic<u32>;

var<private> thread: u32;
var<private> first_query: u32;
var<private> first_slot: u32;

fn share(plane: u32, rows: vec4u) {
    let at = thread % TEAM * LANE_WORDS + plane * SLOTS + thread / TEAM;
{% for r in range(4) %}
    shares[at + {{ r }}u * TEAMS] = rows[{{ r }}];
{% endfor %}
}

fn team_max(plane: u32, slot: u32) -> u32 {
    var most = 0u;
{% for lane in range(team) %}
    most = max(most, shares[{{ lane }}u * LANE_WORDS + plane * SLOTS + slot]);
{% endfor %}
    return most;
}

fn team_sum(plane: u32, slot: u32) -> f32 {
    var sum = 0.0;
{% for lane in range(team) %}
    sum += bitcast<f32>(shares[{{ lane }}u * LANE_WORDS + plane * SLOTS + slot]);
{% endfor %}
    return sum;
}

fn own_slots() -> vec4u {
    return thread / TEAM + vec4u(0u, 1u, 2u, 3u) * TEAMS;
}

fn own_maxima(plane: u32) -> vec4u {
    let slots = own_slots();
    return vec4u({% for i in "xyzw" %}team_max(plane, slots.{{ i }}), {% endfor %});
}

fn prepared_query(number: u32) -> u32 {
    return params.first_prepared + min(first_query + number, params.end_row - 1u);
}

{% if mode == "groups" %}
fn ranked_group(rank: u32) -> vec2u {
    return ranked[first_query * params.ranked + min(rank, params.ranked - 1u)];
}

fn row_at(slot: u32) -> u32 {
    let candidate = first_slot + slot;
    let group = ranked_group(candidate / params.group_rows).y;
    let tile = group / params.across * params.across * params.group_rows;
    return tile + group % params.across + candidate % params.group_rows * params.across;
}

// The last group is not read. Its entry stands for every row left out, all of which screened no nearer.
// A screen by the metric itself needs none, unless suspect groups have used up the spare places.
fn left_out() -> vec2u {
    if params.bounded == 0u && ranked_group(params.spare).x != SUSPECT_KEY {
        return EMPTY;
    }
    return vec2u(max(ranked_group(NONE).x, 1u) - 1u, LEFT_OUT);
}
{% else %}
fn row_at(slot: u32) -> u32 {
    return first_slot + slot;
}
{% endif %}

{% if mode in ("scores", "distances") %}
{% include "lib/placement.wgsl" %}
{% endif %}
fn emit(query: u32, slot: u32, distance: f32, notes: u32) {
    let row = row_at(slot);
    let not_finite = (notes & NOT_FINITE) != 0u;
{% if mode == "groups" %}
    let candidate = first_slot + slot;
    let last = (params.ranked - 1u) * params.group_rows;
    let key = select(key_of(bitcast<u32>(distance)), SUSPECT_KEY, not_finite);
    if candidate < last {
        output[query * (last + 1u) + candidate] = select(EMPTY, vec2u(key, params.first_index + row), row < params.rows);
    } else if candidate == last {
        output[query * (last + 1u) + candidate] = left_out();
    }
{% elif mode == "count" %}
    if not_finite {
        atomicStore(&output[0], 1u);
    } else if query < params.end_row && row < params.rows && key_of(bitcast<u32>(distance)) <= params.radius_key {
        atomicAdd(&output[params.first_count + query], 1u);
    }
{% else %}
    let places = row_places(query);
    if is_stored(places, row) {
        output[params.offset + places.start + row] = {{ "distance" if mode == "scores" else "select(distance, from_bits(NAN_BITS), not_finite)" }};
    }
{% endif %}
}

fn load(start: u32, quad: u32) -> vec4u {
{% if load_words == 4 %}
    return source[start / 4u + quad];
{% elif load_words == 2 %}
    let halves = source[start / 2u + quad];
    return bitcast<vec4u>(vec4f(unpack2x16float(halves.x), unpack2x16float(halves.y)));
{% else %}
    let features = 4u * quad + vec4u(0u, 1u, 2u, 3u);
    let at = start + min(features, vec4u(params.dim - 1u));
    let bits = vec4u(source[at.x], source[at.y], source[at.z], source[at.w]);
    return select(vec4u(), bits, features < vec4u(params.dim));
{% endif %}
}

{# One pass over the rows. `caller` gives the statements for one feature, in terms of `bits`, `b` and `a0`... #}
{% macro sweep(rescaled=false) %}
    for (var quad = thread % TEAM; quad < params.quads; quad += TEAM) {
{% for r in range(4) %}
{% set loaded = "load(starts[%d], quad)" % r %}
        let row{{ r }} = {{ "bitcast<vec4u>(rescale(%s, row_peaks[%d]))" % (loaded, r) if rescaled else loaded }};
{% endfor %}
{% for q in range(queries) %}
        let query{{ q }} = queries[prepared_query({{ q }}u) * params.query_quads + quad];
{% endfor %}
{% for i in "xyzw" %}
        {
            let bits = vec4u(row0.{{ i }}, row1.{{ i }}, row2.{{ i }}, row3.{{ i }});
            let b = bitcast<vec4<{{ word }}>>(bits);
{% if metric.weighted %}
            w = columns[4u * quad + {{ loop.index0 }}u].y;
{% endif %}
{% for q in range(queries) %}
            let a{{ q }} = query{{ q }}.{{ i }};
{% endfor %}
{{ caller() -}}
        }
{% endfor %}
    }
{% endmacro %}

{% macro attempt(name, metric, first) %}
{% for n in sums %}
fn {{ name }}_term{{ n }}(sum: f32, a: {{ word }}, b: {{ word }}, peak: f32) -> f32 {
    return {{ metric.terms[n] }};
}

fn {{ name }}_terms{{ n }}(sum: vec4f, a: {{ word }}, b: vec4<{{ word }}>, peak: vec4f) -> vec4f {
    return vec4f({% for i in "xyzw" %}{{ name }}_term{{ n }}(sum.{{ i }}, a, b.{{ i }}, peak.{{ i }}), {% endfor %});
}

{% endfor %}
// Emits the thread's results whose bits are set in `wanted`, and gives those that it could not.
fn {{ name }}(starts: vec4u, wanted: u32) -> u32 {
{% for q in range(queries) %}
{% for n in sums %}
    var sum{{ q }}_{{ n }} = vec4f();
{% endfor %}
    var peak{{ q }} = vec4u();
{% endfor %}
{% if metric.scaled %}
{% call sweep() %}
{% for q in range(queries) %}
            peak{{ q }} = max(peak{{ q }}, bitcast<vec4u>(a{{ q }} - b) & vec4u(~SIGN_BIT));
{% endfor %}
{% endcall %}
{% for q in range(queries) %}
    share({{ q }}u, peak{{ q }});
{% endfor %}
    workgroupBarrier();
{% for q in range(queries) %}
    peak{{ q }} = own_maxima({{ q }}u);
{% endfor %}
    var result_peaks = array<u32, (QUERIES * SLOTS + THREADS - 1u) / THREADS>();
    for (var result = thread; result < QUERIES * SLOTS; result += THREADS) {
        result_peaks[result / THREADS] = team_max(result / SLOTS, result % SLOTS);
    }
    workgroupBarrier();
{% endif %}
    var largest = vec4u();
    var smallest = vec4u();
    var squares = vec4f();
{% if unit and not first %}
    let row_peaks = own_maxima(PEAKS);
{% endif %}
{% call sweep(unit and not first) %}
{% if raw and first %}
            largest = max(largest, bits & vec4u(~SIGN_BIT));
{% endif %}
{% if unit %}
            squares = fma(b, b, squares);
{% elif raw and first and metric.rescue %}
            smallest = max(smallest, vec4u() - (bits & vec4u(~SIGN_BIT)));
{% endif %}
{% for q in range(queries) %}
{% for n in sums %}
            sum{{ q }}_{{ n }} = {{ name }}_terms{{ n }}(sum{{ q }}_{{ n }}, a{{ q }}, b, bitcast<vec4f>(peak{{ q }}));
{% endfor %}
{% endfor %}
{% endcall %}
{% for q in range(queries) %}
{% for n in sums %}
    share({{ n * queries + q }}u, bitcast<vec4u>(sum{{ q }}_{{ n }}));
{% endfor %}
{% endfor %}
{% if raw and first %}
    share(PEAKS, largest);
{% endif %}
{% if unit %}
    share(SQUARES, bitcast<vec4u>(squares));
{% elif raw and first %}
    share(LEASTS, smallest);
{% endif %}
    workgroupBarrier();

    var spoilt = 0u;
    for (var result = thread; result < QUERIES * SLOTS; result += THREADS) {
        let number = result / SLOTS;
        let slot = result % SLOTS;
        var sum = {{ "bitcast<f32>(team_max(number, slot))" if metric.maximum else "team_sum(number, slot)" }};
{% for n in sums[1:] %}
        let sum{{ n }} = team_sum({{ n }}u * QUERIES + number, slot);
{% endfor %}
        let peak = {{ "bitcast<f32>(result_peaks[result / THREADS])" if metric.scaled else "0.0" }};
        let row_note = query_notes[prepared_query(number)];
{% if unit %}
        let size = team_max(PEAKS, slot);
        let directed = size - 1u < INF_BITS - 1u;
        let column_note = range_note(size, 0u) | select(NO_DIRECTION, 0u, directed);
        sum = select(0.0, sum * inverseSqrt(team_sum(SQUARES, slot)), directed);
{% elif raw %}
        let column_note = range_note(team_max(PEAKS, slot), team_max(LEASTS, slot));
{% else %}
        let column_note = source_notes[min(row_at(slot), params.rows - 1u)];
{% endif %}
        let notes = row_note | column_note;
        let distance = {{ metric.finish }};
        let bit = 1u << (result / THREADS);
{% if first and unit %}
        spoilt |= select(0u, bit, directed && abs(exponent(bitcast<f32>(size))) > 30);
{% elif first and metric.rescue %}
        spoilt |= select(0u, bit, {{ metric.rescue.needed_when }});
{% endif %}
        if (bit & wanted & ~spoilt) != 0u {
            emit(first_query + number, slot, distance, notes);
        }
    }
    return spoilt;
}
{% endmacro %}
{{ attempt("first_attempt", metric, true) }}
{% if unit or metric.rescue %}
{{ attempt("second_attempt", metric.rescue or metric, false) }}
{% endif %}
@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) index: u32) {
    let group = group_number(id);
    if group >= params.groups {
        return;
    }
    thread = index;
    // Workgroups that read the same rows run together, and find them in the cache.
    first_query = params.first_row + group % params.query_tiles * QUERIES;
    first_slot = group / params.query_tiles * SLOTS;
    if thread == 0u {
        atomicStore(&retry, 0u);
    }
    let slots = own_slots();
    let starts = vec4u({% for i in "xyzw" %}source_start(row_at(slots.{{ i }})), {% endfor %});
    let spoilt = first_attempt(starts, NONE);
{% if unit or metric.rescue %}
    if spoilt != 0u {
        atomicStore(&retry, 1u);
    }
    if workgroupUniformLoad(&retry) == 1u {
        _ = second_attempt(starts, spoilt);
    }
{% endif %}
}
