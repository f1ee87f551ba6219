{# Reducing one row's distances along a track. `term` is a `TermCode` of distance/reducing/table.py. #}
{% import "distance/reducing/lib/totals.wgsl" as totals %}

{% macro declare(reduction, term, grouping) %}
{{ totals.declare(reduction, grouping.size // 4) }}
{% include "distance/reducing/lib/cells.wgsl" %}
{{ term.source }}
var<storage, read> table: array<u32>;
var<storage, read_write> partials: array<Total>;  // one segment's rows after another's

fn term_of(distance: f32, value: f32, counts: bool) -> f32 {
    let term = custom_pair_apply(distance, value, custom_pair_params());
    return from_bits(select(neutral_bits(), bitcast<u32>(term), counts));
}
{% endmacro %}

{# Loads what all rows share of the cell that starts at the WGSL expression `first_slot`. #}
{% macro load_cell(term, grouping, first_slot) %}
    let cell_at = cell_words({{ first_slot }}, {{ grouping.size }}u, {{ grouping.spacing }}u);
    let cell_columns = table[cell_at] & ~ENDS_SEGMENT;
    let ends_segment = table[cell_at] >= ENDS_SEGMENT;
    let segment = table[cell_at + 1u];
{% for c in range(grouping.size) %}
    let source_column{{ c }} = table[{{ first_slot }} + {{ c * grouping.spacing }}u];
    let value{{ c }} = {{ "from_bits(table[params.slots + %s + %du])" % (first_slot, c * grouping.spacing) if term.has_values else "0.0" }};
{% endfor %}
{% endmacro %}

{# Adds the cell's `distances` from `row` to the variable `total`, and stores that if the cell ends a segment. #}
{% macro take_cell(term, total, distances) %}
        {{ total }} = with_terms({{ total }}, array(
{% for quad in distances | batch(4) %}
{% set first = 4 * loop.index0 %}
            vec4f(
{% for distance in quad %}
{% set c = first + loop.index0 %}
                term_of({{ distance }}, value{{ c }}, ({{ c }}u < cell_columns){{ " & (source_column%d != row + params.diagonal)" % c if term.skips_own }}),
{% endfor %}
            ),
{% endfor %}
        ));
        if ends_segment {
            if row < params.end_row {
                partials[segment * params.end_row + row] = {{ total }};
            }
            {{ total }} = Total();
        }
{% endmacro %}
