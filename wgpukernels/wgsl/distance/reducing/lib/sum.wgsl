{# The reductions "sum" and "mean". distance/reducing/table.py says what a reduction's file defines. #}
{% macro declare(reduction, quads) %}
struct Total {
    sum: TwoFloats,
}

fn neutral_bits() -> u32 {
    return 0u;
}

fn with_terms(total: Total, terms: array<vec4f, {{ quads }}>) -> Total {
    let sums = {% for quad in range(quads) %}{{ " + " if quad }}terms[{{ quad }}]{% endfor %};
    return Total(TwoFloats(total.sum.high + ((sums.x + sums.y) + (sums.z + sums.w)), 0.0));
}

fn merged(a: Total, b: Total) -> Total {
    return Total(two_sum(a.sum, b.sum));
}

fn result_of(total: Total) -> f32 {
    return one_float(total.sum);
}
{% endmacro %}
