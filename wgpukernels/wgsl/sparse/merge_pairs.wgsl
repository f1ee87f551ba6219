// Redoes the pairs that shared_columns.wgsl left pending, by merging their two rows. A thread takes one pair, with no
// workgroup memory. The sum is kept relative to the largest term so far, so it stays within float32's range.
{% import "metrics/lib/formula.wgsl" as formulas %}
{% import "sparse/lib/values.wgsl" as values %}
{% include "lib/float.wgsl" %}
{% include "lib/row_stats.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "lib/placement.wgsl" %}
{% include "lib/encodings/float64.wgsl" %}
{% include "metrics/lib/joins.wgsl" %}
{% include "sparse/lib/pending.wgsl" %}
{{ formulas.functions(weighted=false) }}
{{ values.declare("query", wide) }}
{{ values.declare("row", wide) }}
var<storage, read> query_structure: array<u32>;
var<storage, read> structure: array<u32>;
var<storage, read_write> output: array<u32>;

// The next entry of the query and of the row, and their ends.
var<private> next: vec2u;
var<private> ends: vec2u;

// Gives the entries of the next column, with NONE for a side that lacks it.
fn take_column() -> vec2u {
    let columns = vec2u(query_structure[params.query_columns + next.x], structure[params.row_columns + next.y]);
    let left = select(vec2u(NONE), columns, next < ends);
    let takes = (next < ends) & (left <= left.yx);
    let taken = select(vec2u(NONE), next, takes);
    next += vec2u(takes);
    return taken;
}

fn or_zeros(values: Split, at: vec4u) -> Split {
    let kept = at != vec4u(NONE);
    let high = bitcast<vec4f>(select(vec4u(), bitcast<vec4u>(values.high), kept));
    return Split(high, select(vec4f(), values.middle, kept), select(vec4f(), values.low, kept));
}

fn shrunk_products(a: vec4f, b: vec4f) -> vec4f {
    return vec4f(shrunk_product(a.x, b.x), shrunk_product(a.y, b.y), shrunk_product(a.z, b.z), shrunk_product(a.w, b.w));
}

fn next_terms() -> vec4f {
{% for i in range(4) %}
    let at{{ i }} = take_column();
{% endfor %}
    let in_query = vec4u(at0.x, at1.x, at2.x, at3.x);
    let in_row = vec4u(at0.y, at1.y, at2.y, at3.y);
    let left = or_zeros(query_values(select(in_query, vec4u(), in_query == vec4u(NONE))), in_query);
    let right = or_zeros(row_values(select(in_row, vec4u(), in_row == vec4u(NONE))), in_row);
    let a = left.high;
    let b = right.high;
    let differences = {{ "exact_difference(left, right)" if wide else "b - a" }};
    return {{ merge.term }};
}

fn merged(query: u32, row: u32) -> f32 {
    next = vec2u(query_structure[query], structure[row]);
    ends = vec2u(query_structure[query + 1u], structure[row + 1u]);
    let longest = max(ends.x - next.x, ends.y - next.y);
    var sum = 0.0;
    var octaves = -126;
    // Eight columns a turn keep the longest rows within the loop budget, and the sum's error small.
    while any(next < ends) {
        let first = next_terms();
        let second = next_terms();
        let sizes = max(bitcast<vec4u>(first) & vec4u(magnitude_mask()), bitcast<vec4u>(second) & vec4u(magnitude_mask()));
        let peak = max(max(sizes.x, sizes.y), max(sizes.z, sizes.w));
        let raised = clamp(i32(peak >> 23u) - 127, octaves, 126);
        let factor = from_bits(u32(127 - raised) << 23u);
{% for terms in ("first", "second") %}
        let scaled_{{ terms }} = fenced({{ terms }} * factor);
{% endfor %}
        let some = {{ "fma(scaled_first, scaled_first, scaled_second * scaled_second)" if merge.power == 2 else "scaled_first + scaled_second" }};
        sum = times_pow2(sum, {{ merge.power }} * (octaves - raised)) + fenced(vec4f((some.x + some.y) + (some.z + some.w))).x;
        octaves = raised;
    }
    return {{ merge.finish }};
}

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let query = group_number(id) / params.query_groups;
    let row = group_number(id) % params.query_groups * {{ threads }}u + thread;
    let places = row_places(query);
    if is_stored(places, row) && output[params.offset + places.start + row] == PENDING {
        output[params.offset + places.start + row] = bitcast<u32>(merged(params.first_query + query, row));
    }
}
