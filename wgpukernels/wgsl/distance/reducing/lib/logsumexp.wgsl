{# The reduction "logsumexp". distance/reducing/table.py says what a reduction's file defines. #}
{% import "distance/reducing/lib/terms.wgsl" as cell %}

{% macro declare(reduction, quads) %}
// `sum` adds up exp(term - base), where the base is one of the terms. `base_bits` is 0 for the lowest float32.
struct Total {
    base_bits: u32,
    sum: TwoFloats,
}

const LARGEST_BITS = 0x7f7fffffu;
const LOWEST_BITS = LARGEST_BITS | SIGN_BIT;
// The base moves only for a term that is this much larger. Each move rounds the sum, but also shrinks what earlier
// moves lost, so those errors do not add up even if the terms keep rising.
const HEADROOM = 4.0;

fn neutral_bits() -> u32 {
    return hidden(INF_BITS) | SIGN_BIT;
}

fn base_of(total: Total) -> f32 {
    return from_bits(total.base_bits ^ LOWEST_BITS);
}

// The same sum, with a base that suits a further term of `peak`.
fn with_room(total: Total, peak: f32) -> Total {
    let finite = from_bits(bitcast<u32>(min(bitcast<i32>(peak), i32(LARGEST_BITS))));
    let moves = finite > base_of(total) + HEADROOM;
    let scale = select(1.0, exp(base_of(total) - finite), moves);
    let bits = select(total.base_bits, bitcast<u32>(finite) ^ LOWEST_BITS, moves);
    return Total(bits, TwoFloats(total.sum.high * scale, total.sum.low * scale));
}

fn with_terms(total: Total, terms: array<vec4f, {{ quads }}>) -> Total {
    let moved = with_room(total, {{ cell.combined("max", quads) }});
    let sums = {% for quad in range(quads) %}{{ " + " if quad }}exp(terms[{{ quad }}] - base_of(moved)){% endfor %};
    let has_nan = {{ cell.has_nan(quads) }};
    return Total(moved.base_bits, TwoFloats(nan_if(has_nan, moved.sum.high + ((sums.x + sums.y) + (sums.z + sums.w))), 0.0));
}

fn merged(a: Total, b: Total) -> Total {
    let moved = with_room(a, base_of(b));
    let scale = select(exp(base_of(b) - base_of(moved)), 1.0, b.base_bits == moved.base_bits);
    return Total(moved.base_bits, two_sum(moved.sum, TwoFloats(b.sum.high * scale, b.sum.low * scale)));
}

fn result_of(total: Total) -> f32 {
    let sum = one_float(total.sum);
    let special = select(bitcast<u32>(sum), neutral_bits(), magnitude(sum) == 0u);
    let logarithm = select(log(sum), 0.0, sum == 1.0);
    return from_bits(select(special, bitcast<u32>(base_of(total) + logarithm), is_normal(sum)));
}
{% endmacro %}
