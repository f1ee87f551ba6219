{# A table with a row for each node, spread over several bindings: `Pages` in runtime/memory/storage.py. #}

{% macro bind(name, pages, access, type) %}
{% for page in range(pages.total) %}
var<storage, {{ access }}> {{ name }}{{ page }}: array<{{ type }}>;
{% endfor %}
{% endmacro %}

{% macro row(pages, node) %}
{{ node if pages.total == 1 else "%s %% %du" % (node, pages.rows) -}}
{% endmacro %}

{# Runs the caller's statements, given the name of the binding that holds `node`. #}
{% macro holding(name, pages, node) %}
{% if pages.total == 1 %}
{{ caller(name ~ 0) -}}
{% else %}
    switch {{ node }} / {{ pages.rows }}u {
{% for page in range(pages.total) %}
        {{ "default" if loop.last else "case %du" % page }} {
{{ caller(name ~ page) -}}
        }
{% endfor %}
    }
{% endif %}
{% endmacro %}
