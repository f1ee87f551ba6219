{# How Dawn spells the instructions of the matrix units. No other file names them.
   `shape` is a `MatrixShape`. Offsets and pitches count elements of the array, which is in workgroup memory. #}

{# Goes before every declaration. #}
{% macro enable(shape) %}
{% if shape.component == "f16" %}
enable f16;
{% endif %}
enable subgroups;
enable chromium_experimental_subgroup_matrix;
// Offsets depend on the subgroup's number, which the compiler does not know to be the same for all of a subgroup's threads.
diagnostic(off, chromium.subgroup_matrix_uniformity);
{% endmacro %}

{# The entry point's parameter that `subgroup` needs. #}
{% macro builtin() -%}
@builtin(subgroup_id) subgroup: u32
{%- endmacro %}

{# The number of the thread's subgroup in its workgroup. #}
{% macro subgroup() -%}
subgroup
{%- endmacro %}

{% macro zeros(shape) -%}
subgroup_matrix_result<{{ shape.result }}, {{ shape.n }}, {{ shape.m }}>()
{%- endmacro %}

{# Loads `shape.k` values from each of `shape.m` rows of the left operand, or from each of `shape.n` rows of the right one. #}
{% macro load(shape, side, array, offset, pitch) -%}
{% set size, order = ((shape.k, shape.m), "row_major") if side == "left" else ((shape.n, shape.k), "col_major") %}
subgroupMatrixLoad<subgroup_matrix_{{ side }}<{{ shape.component }}, {{ size | join(", ") }}>, {{ order }}>(&{{ array }}, {{ offset }}, {{ pitch }})
{%- endmacro %}

{% macro multiply_add(left, right, sums) -%}
subgroupMatrixMultiplyAccumulate({{ left }}, {{ right }}, {{ sums }})
{%- endmacro %}

{% macro store(array, offset, pitch, sums) -%}
subgroupMatrixStore<row_major>(&{{ array }}, {{ offset }}, {{ sums }}, {{ pitch }})
{%- endmacro %}
