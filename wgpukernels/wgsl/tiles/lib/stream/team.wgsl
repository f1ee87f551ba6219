{# How the lanes of the streaming loop combine their shares. A team of neighbouring lanes reads four rows, and
   holds them as the components of its vec4s. `sums` is the number of the formula's sums. #}
{% import "lib/loops.wgsl" as loops %}

{% macro declare(shape, sums) %}
const THREADS = {{ shape.threads }}u;
const TEAM = {{ shape.team }}u;
const TEAMS = THREADS / TEAM;
const SLOTS = 4u * TEAMS;
const QUERIES = {{ shape.queries }}u;

// Each lane has a plane of SLOTS words for each query and sum. Two more, from ROW_PLANES, hold the rows' stats.
// The four spare words spread the lanes over the memory banks.
const ROW_PLANES = QUERIES * {{ sums }}u;
const LANE_WORDS = (ROW_PLANES + 2u) * SLOTS + 4u;

var<workgroup> shares: array<u32, TEAM * LANE_WORDS>;

var<private> thread: u32;

fn own_slots() -> vec4u {
    return thread / TEAM + vec4u(0u, 1u, 2u, 3u) * TEAMS;
}

// Writes this lane's word for each of its four rows.
fn share(plane: u32, words: vec4u) {
    let at = thread % TEAM * LANE_WORDS + plane * SLOTS + thread / TEAM;
    shares[at] = words.x;
    shares[at + TEAMS] = words.y;
    shares[at + 2u * TEAMS] = words.z;
    shares[at + 3u * TEAMS] = words.w;
}

fn team_max(plane: u32, slot: u32) -> u32 {
    var most = 0u;
{% call loops.repeat("lane", shape.team, shape.unrolled) %}
    most = max(most, shares[lane * LANE_WORDS + plane * SLOTS + slot]);
{% endcall %}
    return most;
}

fn team_sum(plane: u32, slot: u32) -> f32 {
    var sum = 0.0;
{% call loops.repeat("lane", shape.team, shape.unrolled) %}
    sum += bitcast<f32>(shares[lane * LANE_WORDS + plane * SLOTS + slot]);
{% endcall %}
    return sum;
}

fn own_maxima(plane: u32) -> vec4u {
    let slots = own_slots();
    return vec4u(team_max(plane, slots.x), team_max(plane, slots.y), team_max(plane, slots.z), team_max(plane, slots.w));
}
{% endmacro %}
