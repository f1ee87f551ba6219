{# For a search across components: see neighbors/across.py. A row's tag is its component, and its core distance's key. #}

{% macro declare() %}
// The key of a pair's mutual reachability, from that of its distance. It is NONE within a component.
fn reach_of(key: u32, first_tag: vec2u, second_tag: vec2u) -> u32 {
    return select(max(key, max(first_tag.y, second_tag.y)), NONE, first_tag.x == second_tag.x);
}
{% endmacro %}

{# Binds the tags of a launch's queries and rows. #}
{% macro declare_tags() %}
{{ declare() }}
var<storage, read> query_tags: array<vec4u>;
var<storage, read> row_tags: array<vec2u>;
{% endmacro %}

{# In a prefilter, loads the tags of a `group` of rows. Padding gets no edges. #}
{% macro load_tags(group) %}
{% for column in group.columns %}
    let tag{{ loop.index0 }} = row_tags[min({{ column.number }}, params.columns - 1u)] | vec2u(0u, select(NONE, 0u, {{ column.number }} < params.columns));
{% endfor %}
{% endmacro %}

{# Defines `reach`: the least reachability of the group from the query `row`, or inf. The caller finishes a distance. #}
{% macro find_reach(columns) %}
        let query_tag = query_tags[min(row, params.rows - 1u)].xy;
        var reach_key = NONE;
{% for column in columns %}
        reach_key = min(reach_key, reach_of(ranking(bitcast<u32>({{ caller(column.distance) | trim }}), 0u, NONE), query_tag, tag{{ loop.index0 }}));
{% endfor %}
        let reach = from_bits(bits_of(min(reach_key, key_of(hidden(INF_BITS)))));
{% endmacro %}
