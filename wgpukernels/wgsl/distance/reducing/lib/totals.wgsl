{# Declares a `Reduction` of distance/reducing/table.py, for terms that come `quads` vec4s at a time. #}
{% macro declare(reduction, quads=1) %}
{% import "distance/reducing/lib/" ~ reduction.part as part %}
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "distance/reducing/lib/two_floats.wgsl" %}
{{ part.declare(reduction, quads) -}}
{% endmacro %}
