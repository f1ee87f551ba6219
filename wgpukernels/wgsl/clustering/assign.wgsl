// Finds each row's nearest centre, by exact differences. It scores the centre with the least bound from
// shortlist.wgsl, and then each one whose bound is not past the best so far. With no shortlist it scores up to eight.
//
// A workgroup takes {{ threads // team }} rows, with {{ team }} lanes on each and {{ 12 * threads + 4 }} bytes of workgroup memory. A launch takes the centres
// from `params.first_centre`, and carries on from the launch for those before them.
{% import "clustering/lib/centres.wgsl" as centres %}
{{ centres.declare_rows(reading) }}
{{ centres.declare_residual(reading) }}
{{ centres.declare_weights(cosine) }}
{% include "lib/hash.wgsl" %}
{% if grouping %}
var<storage, read> shortlists: array<u32>;
{% endif %}
var<storage, read_write> entries: array<vec2u>;  // (label, row)
var<storage, read_write> squares: array<u32>;    // in the end, 0 for a row with no weight
var<storage, read_write> tallies: array<vec4u>;  // see lib/tallies.wgsl

const THREADS = {{ threads }}u;
const TEAM = {{ team }}u;
const MASK = 255u;
// Past every square distance, and before the bound of padding.
const UNSCORED = (127u + 110u) << 23u;

var<private> thread: u32;
{% if team > 1 %}
var<workgroup> offers: array<vec2u, THREADS>;
var<workgroup> partial_sums: array<f32, THREADS>;
var<workgroup> busy_round: atomic<u32>;

fn team_first(own: vec2u) -> vec2u {
    offers[thread] = own;
    workgroupBarrier();
    var first = own;
{% for lane in range(team) %}
    first = select(first, offers[thread / TEAM * TEAM + {{ lane }}u], precedes(offers[thread / TEAM * TEAM + {{ lane }}u], first));
{% endfor %}
    return first;
}

fn team_sum(own: f32) -> f32 {
    partial_sums[thread] = own;
    workgroupBarrier();
    return 0.0{% for lane in range(team) %} + partial_sums[thread / TEAM * TEAM + {{ lane }}u]{% endfor %};
}

fn any_is_busy(is_busy: bool, round: u32) -> bool {
    if is_busy {
        atomicStore(&busy_round, round);
    }
    return workgroupUniformLoad(&busy_round) == round;
}
{% else %}
fn team_first(own: vec2u) -> vec2u {
    return own;
}

fn team_sum(own: f32) -> f32 {
    return own;
}

fn any_is_busy(is_busy: bool, round: u32) -> bool {
    return is_busy;
}
{% endif %}

{% if grouping %}
fn shortlist(row: u32, group: u32) -> u32 {
    return shortlists[(group / {{ grouping.per_tile }}u * params.rows + row) * {{ grouping.per_tile }}u + group % {{ grouping.per_tile }}u];
}

// The bound and the first centre of a group's word. `Grouping` in tiles/grouping.py says which centres a group has.
fn candidate_in(group: u32, word: u32) -> vec2u {
    let centre = group / {{ grouping.spacing }}u * params.span + firstTrailingBit(word) * {{ grouping.spacing }}u + group % {{ grouping.spacing }}u;
    return select(vec2u(word & ~MASK, params.first_centre + centre), EMPTY, (word & MASK) == 0u);
}
{% else %}
fn shortlist(row: u32, group: u32) -> u32 {
    return (1u << params.centres) - 1u;
}

fn candidate_in(group: u32, word: u32) -> vec2u {
    return select(vec2u(0u, params.first_centre + firstTrailingBit(word)), EMPTY, word == 0u);
}
{% endif %}

{% if loads > 1 %}
// A group's word and number. Past the end it is the last group's.
fn later_word(row: u32, group: u32) -> vec2u {
    let within = min(group, params.centre_groups - 1u);
    return vec2u(shortlist(row, within), within);
}

// How many of its groups a lane can advance, up to {{ loads }}, and pass neither its last one nor a bound within `best`.
fn steps_to_candidate(row: u32, group: u32, best: u32) -> u32 {
    var stops = 1u << {{ loads }}u;
{% for n in range(1, loads) %}
    stops |= u32(((later_word(row, group + {{ n }}u * TEAM).x & ~MASK) <= best) | (group + {{ n + 1 }}u * TEAM >= params.centre_groups)) << {{ n }}u;
{% endfor %}
    return firstTrailingBit(stops);
}

{% endif %}
fn partial_square(start: u32, centre: u32) -> f32 {
    var sums = vec4f();
    for (var quad = thread % TEAM; quad < params.quads; quad += TEAM) {
        let differences = residual(start, centre, quad);
        sums = fma(differences, differences, sums);
    }
    return (sums.x + sums.y) + (sums.z + sums.w);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) index: u32) {
    if group_number(id) >= params.groups {
        return;
    }
    thread = index;
    let place = group_number(id) * (THREADS / TEAM) + thread / TEAM;
    let row = min(place, params.rows - 1u);
    let start = source_start(row);
{% if team > 1 %}
    if thread == 0u {
        atomicStore(&busy_round, 0u);
    }
{% endif %}
    var best = select(vec2u(squares[row], entries[row].x), vec2u(UNSCORED, 0u), params.first_centre == 0u);
    var scored = select(from_bits(tallies[row].z), 0.0, params.first_centre == 0u);

    var least = EMPTY;
    for (var group = thread % TEAM; group < params.centre_groups; group += TEAM{{ " * %du" % loads if loads > 1 }}) {
        let own = vec2u(shortlist(row, group), group);
        least = select(least, own, own.x < least.x);
{% for n in range(1, loads) %}
        let later{{ n }} = later_word(row, group + {{ n }}u * TEAM);
        least = select(least, later{{ n }}, later{{ n }}.x < least.x);
{% endfor %}
    }
    least = team_first(least);
    var candidate = candidate_in(least.y, least.x);

    // Each lane goes through its own groups, and offers its next candidate.
    var group = thread % TEAM - TEAM;
    var word = 0u;
    for (var round = 1u; any_is_busy(candidate.x <= best.x, round); round++) {
        var sum = 0.0;
        if candidate.x <= best.x {
            sum = partial_square(start, candidate.y);
        }
        sum = team_sum(sum);
        let found = vec2u(select(bitcast<u32>(sum), 0u, sum <= params.noise), candidate.y);
        scored += f32(candidate.x <= best.x);
        best = select(best, found, (candidate.x <= best.x) & precedes(found, best));

        word = select(word, word & (word - 1u), ((word & MASK) != 0u) & (candidate_in(group, word).y == candidate.y));
        while candidate_in(group, word).x > best.x && group + TEAM < params.centre_groups {
            group += TEAM{{ " * steps_to_candidate(row, group, best.x)" if loads > 1 }};
            word = shortlist(row, group);
            word = select(word, word & (word - 1u), group == least.y);
        }
        candidate = team_first(candidate_in(group, word));
    }

    if place < params.rows && thread % TEAM == 0u {
{{ centres.store_assignment("params.first_centre + params.centres == params.k", "scored") }}
    }
}
