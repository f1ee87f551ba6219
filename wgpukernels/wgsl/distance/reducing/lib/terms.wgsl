{# WGSL expressions of a cell's `terms`, which are an array of `quads` vec4s. #}

{# All of them, combined by the function "min" or "max". Those may drop NaN. #}
{% macro combined(function, quads) -%}
{% for quad in range(quads) %}{% for i in "xyzw" %}{{ function ~ "(" if quad or i != "x" }}{% endfor %}{% endfor -%}
{% for quad in range(quads) %}{% for i in "xyzw" %}{{ ", terms[%d].%s)" % (quad, i) if quad or i != "x" else "terms[0].x" }}{% endfor %}{% endfor %}
{%- endmacro %}

{# Whether any of them is NaN. A sum of magnitudes shows that at the cost of one addition each. #}
{% macro has_nan(quads) -%}
magnitude(dot({% for quad in range(quads) %}{{ " + " if quad }}abs(terms[{{ quad }}]){% endfor %}, vec4f(1.0))) > INF_BITS
{%- endmacro %}
