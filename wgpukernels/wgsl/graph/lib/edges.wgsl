{# One band of a `WeightedGraph` of graph/weighted.py: the edges of some rows, from `params.first_row` on.
   They are in the order of their rows, and `starts` has the place of each row's first. An edge of weight 0 is no edge. #}

{% macro declare(access) %}
struct Edge {
    row: u32,
    column: u32,
    weight: f32,
}

var<storage, {{ access }}> edges: array<Edge>;
{% endmacro %}

{# For a thread that reads one row's edges. #}
{% macro declare_rows() %}
{{ declare("read") }}
var<storage, read> starts: array<u32>;

// One thread cannot afford every edge of a hub. It reads one in this many, which makes at most `params.most_edges`.
fn stride_of(number: u32) -> u32 {
    return max((starts[number + 1u] - starts[number] + params.most_edges - 1u) / params.most_edges, 1u);
}
{% endmacro %}

{# Calls `run(number)` for each of `params.items`. #}
{% macro entry_point(threads) %}
@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let number = group_number(id) * {{ threads }}u + thread;
    if group_number(id) < params.groups && number < params.items {
        run(number);
    }
}
{% endmacro %}
