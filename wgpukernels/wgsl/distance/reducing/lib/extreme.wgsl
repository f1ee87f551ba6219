{# The reductions "min" and "max". distance/reducing/table.py says what a reduction's file defines. #}
{% import "distance/reducing/lib/terms.wgsl" as cell %}

{% macro declare(reduction, quads) %}
// The best term so far, as an integer key that rises as terms get better. NaN has the largest key, so it stays as in NumPy.
struct Total {
    key: u32,
}

const FLIP = {{ "NONE" if reduction.finds_least else "0u" }};

fn neutral_bits() -> u32 {
    return hidden(INF_BITS) | (SIGN_BIT & ~FLIP);
}

fn with_terms(total: Total, terms: array<vec4f, {{ quads }}>) -> Total {
    let key = ranking(hidden(bitcast<u32>({{ cell.combined("min" if reduction.finds_least else "max", quads) }})), FLIP, NONE);
    return Total(max(total.key, select(key, NONE, {{ cell.has_nan(quads) }})));
}

fn merged(a: Total, b: Total) -> Total {
    return Total(max(a.key, b.key));
}

fn result_of(total: Total) -> f32 {
    return nan_if(total.key == NONE, from_bits(select(bits_of(total.key ^ FLIP), neutral_bits(), total.key == 0u)));
}
{% endmacro %}
