{# Defines `NAME_values(at)`, which gives any four values of the binding `NAME_raw` as a `Split`. #}
{% macro declare(name, wide) %}
{% if wide %}
var<storage, read> {{ name }}_raw: array<vec2u>;

fn {{ name }}_doubles(at: vec4u) -> Doubles {
    return doubles_in(vec4u({{ name }}_raw[at.x], {{ name }}_raw[at.y]), vec4u({{ name }}_raw[at.z], {{ name }}_raw[at.w]));
}

fn {{ name }}_values(at: vec4u) -> Split {
    return split({{ name }}_doubles(at));
}
{% else %}
var<storage, read> {{ name }}_raw: array<u32>;

fn {{ name }}_values(at: vec4u) -> Split {
    let bits = vec4u({{ name }}_raw[at.x], {{ name }}_raw[at.y], {{ name }}_raw[at.z], {{ name }}_raw[at.w]);
    return Split(bitcast<vec4f>(bits), vec4f(), vec4f());
}
{% endif %}
{% endmacro %}
