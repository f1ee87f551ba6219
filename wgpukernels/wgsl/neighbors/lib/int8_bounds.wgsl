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

{# After `own_columns`, defines `worst`. If `masked`, it also defines `counts0` and so on, and `any_counts`. #}
{% macro merge_stats(tile, masked) %}
    var worst = Quantized();
{% for c in tile.thread_columns %}
    worst.square = max(worst.square, column_stats{{ c }}.square);
    worst.error = max(worst.error, column_stats{{ c }}.error);
    worst.flags |= column_stats{{ c }}.flags;
{% if masked %}
    let counts{{ c }} = (column{{ c }} < params.columns) & is_eligible(column{{ c }});
{% endif %}
{% endfor %}
{% if masked %}
    let any_counts = false{% for c in tile.thread_columns %} | counts{{ c }}{% endfor %};
{% endif %}
{% endmacro %}

{# Stores the group's bound for `row`, from `distance0` and so on. #}
{% macro store(tile, masked) %}
{% if masked %}
        var least = 0x1p120f;
{% for c in tile.thread_columns %}
        least = select(least, min(least, distance{{ c }}), counts{{ c }});
{% endfor %}
{% else %}
{{ groups.find_least(tile) }}
{% endif %}
        let bound = nan_if((row_stats.flags | worst.flags) != 0u, conclude(least, row_stats, worst));
{{ groups.store("inf_if(!any_counts, bound)" if masked else "bound") -}}
{% endmacro %}
