// Searches a k-d tree depth first, and skips each node whose box cannot hold a hit. A thread takes one query, with no
// workgroup memory. By its `goal`, it
//   "nearest"  keeps the query's `params.k` first entries as a heap, which the next tree's walk carries on with
//   "across"   does the same by mutual reachability, among the rows of other components: see neighbors/across.py
//   "within"   adds the rows within the radius to its tally, and with `params.lists` writes each at that place.
//              Counting and listing are one shader, so that they cannot round differently.
// A tally's second word counts steps. Past `params.most_steps`, or on meeting NaN or inf, the query is given up.
{% import "metrics/lib/formula.wgsl" as formulas %}
{% import "neighbors/tree/lib/points.wgsl" as points %}
{% import "neighbors/lib/reachability.wgsl" as reachability %}
{% include "lib/float.wgsl" %}
{% include "lib/row_stats.wgsl" %}
{% include "lib/entries.wgsl" %}
{{ formulas.library(formula.rescue or formula) }}
{{ formulas.define_needs_rescue(formula.rescue) }}
{{ points.declare_point(layout) }}
{{ points.declare_tree(layout, "read") }}
var<storage, read> queries: array<vec4f>;  // as tiles/pack.wgsl prepares them
var<storage, read> query_stats: array<u32>;
var<storage, read_write> entries: array<vec2u>;
{% include "neighbors/tree/lib/heap.wgsl" %}
var<storage, read_write> tallies: array<vec2u>;

const GIVEN_UP = NONE;

struct Score {
    distance: f32,
    sum: f32,
}

var<private> query: Point;
var<private> query_flags: u32;
// Only an entry that precedes this is a hit.
var<private> limit: vec2u;
var<private> tally: u32;
var<private> steps: u32;

{% if goal == "across" %}
{{ reachability.declare() }}
var<storage, read> tags: array<vec2u>;  // each slot's, each node's, and then two for each query
var<private> query_tag: vec2u;

{% endif %}
// The key for a distance from the slot or node at this place among the tags.
fn key_at(place: u32, bits: u32) -> u32 {
    return {{ "reach_of(key_of(bits), query_tag, tags[place])" if goal == "across" else "key_of(bits)" }};
}

fn query_point(number: u32) -> Point {
    var point = Point();
{% for q in range(layout.quads) %}
{% if layout.is_wide %}
    let at{{ q }} = 4u * (number * {{ layout.quads }}u + {{ q }}u);
    let parts{{ q }} = transpose(mat4x4f(queries[at{{ q }}], queries[at{{ q }} + 1u], queries[at{{ q }} + 2u], queries[at{{ q }} + 3u]));
    point.quads[{{ q }}] = Split(parts{{ q }}[0], parts{{ q }}[1], parts{{ q }}[2]);
{% else %}
    point.quads[{{ q }}].high = queries[number * {{ layout.quads }}u + {{ q }}u];
{% endif %}
{% endfor %}
    return point;
}

{% for attempt in formula.attempts %}
{% set prefix = loop.cycle("first_", "second_") %}
{{ formulas.define(attempt, prefix) }}
// Adds the terms in the streaming loop's order, so that a distance has the same bits.
fn {{ prefix }}score(point: Point) -> Score {
    var peaks = vec4u();
{% for q in range(layout.quads) %}
{% if layout.is_wide %}
    let b{{ q }} = difference(query.quads[{{ q }}], point.quads[{{ q }}]);
    let a{{ q }} = vec4f({% for i in "xyzw" %}{{ attempt.form.join }}_left(query.quads[{{ q }}].high.{{ i }}, 0.0, 0.0), {% endfor %});
{% else %}
    let a{{ q }} = query.quads[{{ q }}].high;
    let b{{ q }} = point.quads[{{ q }}].high;
{% endif %}
    peaks = max(peaks, bitcast<vec4u>(a{{ q }} - b{{ q }}) & vec4u(~SIGN_BIT));
{% endfor %}
    let peak = from_bits(largest_of(peaks));
    // With a zero that it knows, a compiler fuses the first two terms the other way round.
    var sums = vec4f(from_bits(params.zero));
{% for feature in range(4 * layout.quads) %}
{% if attempt.weighted %}
    w = weights[{{ feature }}].y;
{% endif %}
{% for n in attempt.sums %}
    sums[{{ n }}] = {{ prefix }}add_term{{ n }}(sums[{{ n }}], a{{ feature // 4 }}[{{ feature % 4 }}], b{{ feature // 4 }}[{{ feature % 4 }}], peak);
{% endfor %}
{% endfor %}
    return Score({{ prefix }}finish({% for n in attempt.sums %}sums[{{ n }}], {% endfor %}peak, 0u, 0u), sums[0]);
}

{% endfor %}
fn score(point: Point) -> Score {
    let first = first_score(point);
{% if formula.rescue %}
    if needs_rescue(first.distance, HAS_TINY, HAS_HUGE) && needs_rescue(first.distance, query_flags, flags_of(point)) {
        return second_score(point);
    }
{% endif %}
    return first;
}

// No row of the node has an entry before this. Equal rows get no allowance for rounding, so that they are pruned
// by their numbers.
fn bound_of(node: u32) -> vec2u {
    let at = box_at(node);
    let nearest = score(lesser(greater(query, load_point(at)), load_point(at + 1u)));
    let distance = nearest.distance;
    let sum = nearest.sum;
    let lowered = max(magnitude({{ box_bound }}), params.slack_ulps) - params.slack_ulps;
    let bits = select(lowered, bitcast<u32>(distance), (numbers[at + 1u] & IS_POINT) != 0u);
    return select(vec2u(key_at(params.slots + node, bits), params.first_index + numbers[at]), EMPTY, numbers[at] == NONE);
}

fn visit_leaf(leaf: u32, number: u32) {
    for (var slot = leaf * params.leaf_rows; slot < min((leaf + 1u) * params.leaf_rows, params.rows); slot++) {
        let entry = vec2u(key_at(slot, bitcast<u32>(score(load_point(slot)).distance)), params.first_index + numbers[slot]);
        if precedes(entry, limit) {
{% if goal != "within" %}
            steps += sink(number * params.k, params.k, 0u, entry);
            limit = entries[number * params.k];
{% else %}
            if params.lists == 1u {
                entries[tally] = vec2u(min(entry.x, params.largest_key), entry.y);
            }
            tally++;
{% endif %}
        }
    }
    steps += params.leaf_rows + 2u;
}

// Gives whether it finished.
fn walk(number: u32) -> bool {
    // The farther children that wait for their turn: each one's bound and node.
    var waiting = array<vec3u, 28>();
    var depth = 0u;
    var node = 1u;  // or 0, to take one that waits
    while steps <= params.most_steps {
        // Threads go on until each has a leaf, and then score those together.
        while node < params.leaves && (node | depth) != 0u && steps <= params.most_steps {
            if node == 0u {
                depth--;
                node = select(0u, waiting[depth].z, precedes(waiting[depth].xy, limit));
            } else {
                let left = vec3u(bound_of(2u * node), 2u * node);
                let right = vec3u(bound_of(2u * node + 1u), 2u * node + 1u);
                let right_first = precedes(right.xy, left.xy);
                let nearer = select(left, right, right_first);
                waiting[depth] = select(right, left, right_first);
                depth += u32(precedes(select(right, left, right_first).xy, limit));
                node = select(0u, nearer.z, precedes(nearer.xy, limit));
            }
            steps++;
        }
        if node < params.leaves {
            return (node | depth) == 0u;
        }
        visit_leaf(node - params.leaves, number);
        node = 0u;
    }
    return false;
}

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let number = group_number(id) * {{ threads }}u + thread;
    if number >= params.queries {
        return;
    }
    tally = tallies[number].x;
    if tally == GIVEN_UP {
        return;
    }
    query = query_point(number);
    query_flags = query_stats[number] & FLAGS;
    steps = 0u;
    limit = vec2u(params.radius_key, NONE);
{% if goal == "across" %}
    query_tag = tags[params.slots + 2u * (params.leaves + number)];
    limit = tags[params.slots + 2u * (params.leaves + number) + 1u];
{% endif %}
{% if goal != "within" %}
    // A place that no hit takes keeps the limit, whose index is that of an empty entry.
    for (var rank = 0u; params.first_index == 0u && rank < params.k; rank++) {
        entries[number * params.k + rank] = limit;
    }
    limit = entries[number * params.k];
{% endif %}
    let is_finite = ((query_flags | numbers[box_at(1u) + 1u]) & NOT_FINITE) == 0u;
    if !is_finite || !walk(number) {
        tally = GIVEN_UP;
{% if goal != "within" %}
        entries[number * params.k] = vec2u(SUSPECT_KEY, select(0u, LEFT_OUT, is_finite));
{% endif %}
    }
    tallies[number] = vec2u(tally, max(tallies[number].y, steps));
}
