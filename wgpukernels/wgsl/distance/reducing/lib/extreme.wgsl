{# The reductions "min" and "max". distance/reducing/table.py says what a reduction's file defines. #}
{% macro declare(reduction, quads) %}
// The largest of the terms' integer keys. NaN has the largest key of all, so it is kept as NumPy keeps it.
struct Total {
    key: u32,
}

const FLIP = {{ "NONE" if reduction.finds_least else "0u" }};
const NEUTRAL_BITS = INF_BITS | (SIGN_BIT & ~FLIP);

fn with_terms(total: Total, terms: array<vec4f, {{ quads }}>) -> Total {
    var key = total.key;
{% for quad in range(quads) %}
{% for i in "xyzw" %}
    key = max(key, ranking(hidden(bitcast<u32>(terms[{{ quad }}].{{ i }})), FLIP, NONE));
{% endfor %}
{% endfor %}
    return Total(key);
}

fn merged(a: Total, b: Total) -> Total {
    return Total(max(a.key, b.key));
}

fn result_of(total: Total) -> f32 {
    return nan_if(total.key == NONE, from_bits(select(bits_of(total.key ^ FLIP), hidden(NEUTRAL_BITS), total.key == 0u)));
}
{% endmacro %}
