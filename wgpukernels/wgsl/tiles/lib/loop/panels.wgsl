{# The tile loop's loader for operands that tiles/pack.wgsl wrote in this `form`. #}
{% macro declare(form) %}
var<storage, read> left: array<vec4<{{ form.word_type }}>>;
var<storage, read> right: array<vec4<{{ form.word_type }}>>;
var<storage, read> left_stats: array<{{ form.stats_type }}>;
var<storage, read> right_stats: array<{{ form.stats_type }}>;

fn load_left(panel: u32, step: u32, place: u32) -> vec4<{{ form.word_type }}> {
    return left[(panel * params.steps + step) * (STEP * HEIGHT / 4u) + place];
}

fn load_right(panel: u32, step: u32, place: u32) -> vec4<{{ form.word_type }}> {
    return right[(panel * params.steps + step) * (STEP * WIDTH / 4u) + place];
}
{% endmacro %}
