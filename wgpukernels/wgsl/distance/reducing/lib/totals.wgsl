{# Declares a `Reduction` of distance/reducing/table.py, for terms that come `quads` vec4s at a time. #}
{% import "distance/reducing/lib/extreme.wgsl" as extreme %}
{% import "distance/reducing/lib/logsumexp.wgsl" as logsumexp %}
{% import "distance/reducing/lib/sum.wgsl" as sum %}

{% macro declare(reduction, quads=1) %}
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "distance/reducing/lib/two_floats.wgsl" %}
{{ dict(extreme=extreme, logsumexp=logsumexp, sum=sum)[reduction.part].declare(reduction, quads) -}}
{% endmacro %}
