{# Lower bounds from rows quantized to int8. `conclude` is the WGSL of a `Prefilter`.

   With q and x within e and f of their quantized rows Q and X:
     |q - x| >= |Q - X| - e - f, by the triangle inequality
     q.x <= Q.X + (|Q| + e) f + e |X|, by Cauchy and Schwarz #}
{% import "neighbors/lib/groups.wgsl" as groups %}

{% macro declare(conclude, masked) %}
{{ groups.declare_mask(masked) }}
// `worst` has the largest square and error of the group's rows.
fn gap(least: f32, query: Quantized, worst: Quantized) -> f32 {
    let square = least + query.square - params.slack * (query.square + worst.square);
    return max(sqrt(max(square - UNDERFLOW, 0.0)) - (query.error + worst.error), 0.0);
}

fn product_error(query: Quantized, worst: Quantized) -> f32 {
    return (sqrt(query.square) + query.error) * worst.error + query.error * sqrt(worst.square) + UNDERFLOW;
}

fn conclude(least: f32, query: Quantized, worst: Quantized) -> f32 {
    let apart = gap(least, query, worst);
    return {{ conclude }};
}
{% endmacro %}

{# Defines `worst` for a group. If `masked`, it also notes which of the group's rows count, for `store`. #}
{% macro merge_stats(group, masked) %}
    var worst = Quantized();
{% for column in group.columns %}
    worst.square = max(worst.square, {{ column.stats }}.square);
    worst.error = max(worst.error, {{ column.stats }}.error);
    worst.flags |= {{ column.stats }}.flags;
{% if masked %}
    let counts{{ loop.index0 }} = ({{ column.number }} < params.columns) & is_eligible({{ column.number }});
{% endif %}
{% endfor %}
{% if masked %}
    let any_counts = false{% for column in group.columns %} | counts{{ loop.index0 }}{% endfor %};
{% endif %}
{% endmacro %}

{# Stores the group's bound for `row`, from the distances in `columns`. #}
{% macro store(group, columns, masked) %}
{% if masked %}
        var least = 0x1p120f;
{% for column in columns %}
        least = select(least, min(least, {{ column.distance }}), counts{{ loop.index0 }});
{% endfor %}
{% else %}
{{ groups.find_least(columns) }}
{% endif %}
        let bound = nan_if((row_stats.flags | worst.flags) != 0u, conclude(least, row_stats, worst));
{{ groups.store(group, "inf_if(!any_counts, bound)" if masked else "bound") -}}
{% endmacro %}
