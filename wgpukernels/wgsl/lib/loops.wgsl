{# Runs the caller's statements `count` times, with `name` counting from 0.

   If not `unrolled` they are compiled once. That loop starts at `params.zero`, so the compiler cannot unroll it either.
   It takes `count + 1` iterations of the loop budget. #}
{% macro repeat(name, count, unrolled) %}
{% for turn in range(count) if unrolled or count == 1 %}
    {
        const {{ name }} = {{ turn }}u;
{{ caller() -}}
    }
{% else %}
    for (var {{ name }} = params.zero; {{ name }} < {{ count }}u; {{ name }}++) {
{{ caller() -}}
    }
{% endfor %}
{% endmacro %}
