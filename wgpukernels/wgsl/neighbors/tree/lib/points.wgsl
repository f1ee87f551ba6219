{# A k-d tree of neighbors/kd_tree.py. `layout` is its `PointLayout`, and a wide one needs metrics/lib/joins.wgsl.

   Node 1 is the root, and node n has the children 2n and 2n + 1. Leaves have `params.leaf_rows` slots each, and
   the rows fill the first `params.rows` of the `params.slots`.
     points   each slot's point, and then each node's box as its low and its high corner
     numbers  each slot's row, and then each node's first row and flags #}
{% import "lib/chunk.wgsl" as chunk %}

{% macro declare_point(layout) %}
struct Point {
    quads: array<Split, {{ layout.quads }}>,
}

fn difference(a: Split, b: Split) -> vec4f {
    return {{ "exact_difference(a, b)" if layout.is_wide else "b.high - a.high" }};
}

fn either(a: Split, b: Split, takes_b: vec4<bool>) -> Split {
    return Split(select(a.high, b.high, takes_b), select(a.middle, b.middle, takes_b), select(a.low, b.low, takes_b));
}

{% for name, test in (("lesser", "<"), ("greater", ">")) %}
fn {{ name }}(a: Point, b: Point) -> Point {
    return Point(array(
{% for q in range(layout.quads) %}
        either(a.quads[{{ q }}], b.quads[{{ q }}], difference(a.quads[{{ q }}], b.quads[{{ q }}]) {{ test }} vec4f()),
{% endfor %}
    ));
}

{% endfor %}
fn flags_of(point: Point) -> u32 {
    var largest = vec4u();
    var negated_least = vec4u();
{% for q in range(layout.quads) %}
    let sizes{{ q }} = bitcast<vec4u>(point.quads[{{ q }}].high) & vec4u(magnitude_mask());
    largest = max(largest, sizes{{ q }});
    negated_least = max(negated_least, vec4u() - sizes{{ q }});
{% endfor %}
    return range_flags(largest_of(largest), largest_of(negated_least));
}

fn largest_of(words: vec4u) -> u32 {
    return max(max(words.x, words.y), max(words.z, words.w));
}
{% endmacro %}

{% macro declare_tree(layout, access) %}
{% set parts = ("high", "middle", "low")[:layout.parts] %}
var<storage, {{ access }}> points: array<vec4f>;
var<storage, {{ access }}> numbers: array<u32>;

// Beside NOT_FINITE, in a node's flags: all its rows are equal.
const IS_POINT = 16u;

fn box_at(node: u32) -> u32 {
    return params.slots + 2u * node;
}

fn load_point(at: u32) -> Point {
    var point = Point();
{% for q in range(layout.quads) %}
{% for part in parts %}
    point.quads[{{ q }}].{{ part }} = points[at * {{ layout.words // 4 }}u + {{ q * layout.parts + loop.index0 }}u];
{% endfor %}
{% endfor %}
    return point;
}
{% if access == "read_write" %}

fn store_point(at: u32, point: Point) {
{% for q in range(layout.quads) %}
{% for part in parts %}
    points[at * {{ layout.words // 4 }}u + {{ q * layout.parts + loop.index0 }}u] = point.quads[{{ q }}].{{ part }};
{% endfor %}
{% endfor %}
}
{% endif %}
{% endmacro %}

{# For reading a `Chunk` of rows: `source_point(row)`, times any factors of metrics/weighting.py. #}
{% macro declare_source(layout, format) %}
{% include "lib/float.wgsl" %}
{% include "lib/row_stats.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "metrics/lib/joins.wgsl" %}
{{ chunk.declare(format) }}
{{ declare_point(layout) }}
{% if layout.weighted %}
var<storage, read> weights: array<vec2f>;

fn weighted_quad(start: u32, quad: u32) -> Split {
    let values = source_split_quad(start, quad);
    let factors = vec4f(weights[4u * quad].x, weights[4u * quad + 1u].x, weights[4u * quad + 2u].x, weights[4u * quad + 3u].x);
    return Split(values.high * factors, values.middle * factors, values.low * factors);
}
{% else %}
fn weighted_quad(start: u32, quad: u32) -> Split {
    return source_split_quad(start, quad);
}
{% endif %}

fn source_point(row: u32) -> Point {
    return Point(array({% for q in range(layout.quads) %}weighted_quad(source_start(row), {{ q }}u), {% endfor %}));
}
{% endmacro %}
