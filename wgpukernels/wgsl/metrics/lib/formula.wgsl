{# A `Formula` of metrics/formula.py as WGSL functions. The kernel includes float.wgsl and row_stats.wgsl. #}
{% import "metrics/lib/estimates.wgsl" as estimates %}
{% import "metrics/lib/whole_power.wgsl" as whole_power %}

{% macro functions(weighted) %}
const WEIGHTED = {{ weighted | lower }};
{% include "metrics/lib/functions.wgsl" %}
{% include "metrics/lib/quotients.wgsl" %}
{% endmacro %}

{# Declares what the formula's expressions can name. #}
{% macro library(formula) %}
{% if formula.weighted %}
var<storage, read> weights: array<vec2f>;
// The weight of the feature that is being summed.
var<private> w: f32;
{% endif %}

{{ functions(formula.weighted) }}
{% if formula.form.has_trailer %}
{{ estimates.declare(formula.form) }}
{% endif %}
{% if formula.form.in_halves %}
{% include "tiles/lib/grid_steps.wgsl" %}
{% endif %}
{% if formula.form.join %}
{% include "metrics/lib/joins.wgsl" %}
{% endif %}
{% if formula.form.join == "on_sphere" %}
{% include "metrics/lib/sphere.wgsl" %}
{% endif %}
{{ formula.user_code }}
{% if formula.whole_power %}
{{ whole_power.declare(formula.whole_power) }}
{% elif formula.finds_peak %}
{% include "metrics/lib/real_power.wgsl" %}
{% endif %}
{% endmacro %}

{# Defines `add_term0` and `add_terms0` for the first sum, the same for each further one, and `finish`.
   A kernel with two formulas gives each a `prefix`. #}
{% macro define(formula, prefix="") %}
{% set Sum, Word, Stats = formula.sum_type, formula.form.word_type, formula.form.stats_type %}
{% set paired = formula.form.joins_pairs %}
{% for term in formula.terms %}
{% set add_term = prefix ~ "add_term" ~ loop.index0 %}
fn {{ add_term }}(sum: {{ Sum }}, a: {{ Word }}, b: {{ Word }}, {{ "a_minus_b: f32, a_plus_b: f32, " if paired }}peak: f32) -> {{ Sum }} {
    return {{ term }};
}

// One value of a left row against those of four right rows.
fn {{ prefix }}add_terms{{ loop.index0 }}(sums: vec4<{{ Sum }}>, a: {{ Word }}, b: {{ "Pairs" if paired else "vec4<%s>" % Word }}, peaks: vec4f) -> vec4<{{ Sum }}> {
    return vec4(
{% for i in "xyzw" %}
        {{ add_term }}(sums.{{ i }}, {{ ("b.a.{0}, b.b.{0}, b.a_minus_b.{0}, b.a_plus_b.{0}" if paired else "a, b.{0}").format(i) }}, peaks.{{ i }}),
{% endfor %}
    );
}

{% endfor %}
fn {{ prefix }}finish({% for n in formula.sums %}sum{{ n or "" }}: {{ Sum }}, {% endfor %}peak: f32, row_stats: {{ Stats }}, column_stats: {{ Stats }}) -> f32 {
    return {{ formula.conclude.format(formula.finish) }};
}
{% endmacro %}

{# The arguments `a` and `b` of `add_terms`, from lists with a WGSL expression for each of their parts.
   A form that `joins_pairs` gives both values in `b`. #}
{% macro left(form, a) -%}
{{ "%s_left(%s)" % (form.join, a | join(", ")) if form.join and not form.joins_pairs else a[0] }}
{%- endmacro %}

{% macro right(form, a, b) -%}
{{ "%s_right(%s)" % (form.join, (a + b) | join(", ")) if form.join else b[0] }}
{%- endmacro %}

{# Defines the test of whether a first attempt's distance must be redone by `rescue`, which may be None. #}
{% macro define_needs_rescue(rescue, name="needs_rescue") %}
fn {{ name }}(distance: f32, row_stats: u32, column_stats: u32) -> bool {
    let stats = row_stats | column_stats;
    return {{ rescue.needed_when if rescue else "false" }};
}
{% endmacro %}
