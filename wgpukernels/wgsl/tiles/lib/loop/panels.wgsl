{# The tile loop's loader for operands that tiles/pack.wgsl wrote in this `form`. #}
{% macro declare(form) %}
{{ declare_left(form) }}
{{ declare_right(form) -}}
{% endmacro %}

{% macro declare_left(form) %}
var<storage, read> left: array<vec4<{{ form.word_type }}>>;
var<storage, read> left_stats: array<{{ form.stats_type }}>;

fn load_left(panel: u32, step: u32, place: u32) -> vec4<{{ form.word_type }}> {
    return left[(panel * params.steps + step) * (STEP * HEIGHT / 4u) + place];
}
{% endmacro %}

{% macro declare_right(form) %}
var<storage, read> right: array<vec4<{{ form.word_type }}>>;
var<storage, read> right_stats: array<{{ form.stats_type }}>;

fn stats_of_column(column: u32) -> {{ form.stats_type }} {
    return right_stats[column];
}

fn load_right(panel: u32, step: u32, place: u32) -> vec4<{{ form.word_type }}> {
    return right[(panel * params.steps + step) * (STEP * WIDTH / 4u) + place];
}
{% endmacro %}
