{# A paged table with `quads` vec4s for each row, read and written by `load_NAME` and `store_NAME`. #}
{% import "lib/pages.wgsl" as paged %}

{% macro declare(name, pages, quads) %}
{{ paged.bind(name, pages, "read_write", "vec4f") }}
fn load_{{ name }}(row: u32, quad: u32) -> vec4f {
    var values = vec4f();
{% call(page) paged.holding(name, pages, "row") %}
    values = {{ page }}[({{ paged.row(pages, "row") }}) * {{ quads }}u + quad];
{% endcall %}
    return values;
}

fn store_{{ name }}(row: u32, quad: u32, values: vec4f) {
{% call(page) paged.holding(name, pages, "row") %}
    {{ page }}[({{ paged.row(pages, "row") }}) * {{ quads }}u + quad] = values;
{% endcall %}
}
{% endmacro %}
