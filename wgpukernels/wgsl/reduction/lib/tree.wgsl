{# Expressions that `combine` several items in pairs, which keeps a sum's rounding error small. #}
{% macro tree(items) -%}
{% if items | length == 1 %}{{ items[0] }}{% else %}combine({{ tree(items[::2]) }}, {{ tree(items[1::2]) }}){% endif %}
{%- endmacro %}
{% macro tree_of(pattern, count) -%}
{% set items = [] %}{% for i in range(count) %}{% set _ = items.append(pattern.format(i)) %}{% endfor %}{{ tree(items) }}
{%- endmacro %}
