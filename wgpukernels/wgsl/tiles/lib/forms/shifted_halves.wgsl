// The rows and stats of shifted.wgsl, in halves. A row is swept twice, because its grid depends on its norm.
//
// Halves keep sums of integers exact only if the high parts are the whole values. Any other row of small integers
// is given an infinite norm, so that all its pairs are redone.
{% include "tiles/lib/origin.wgsl" %}

const OFF_THE_GRID = 1u;
const FRACTION = 2u;

fn pack_row() -> u32 {
    if sampled.cancelled > params.most_cancelled {
        return UNSUITED;
    }
    var squares = vec4f();
    for (var k = lane; writes_at(k); k += STRIDE) {
        let values = shifted(k);
        squares = fma(values, values, squares);
    }
    let squared_norm = magnitude(row_sum(squares));
    let scale = times_pow2(1.0, -exponent(step_for(squared_norm)));
    let weight = exact_weight();
    var found = vec4u();
    for (var k = lane; writes_at(k); k += STRIDE) {
        let values = shifted(k);
        let steps = values * scale;
        write_halves(k, steps, weight);
        found = max(found, max(vec4u(steps != high_parts(steps)) * OFF_THE_GRID, vec4u(values != round(values)) * FRACTION));
    }
    let is_inexact = row_max(found) == OFF_THE_GRID && squared_norm < magnitude(0x1p24f);
    return select(squared_norm, hidden(INF_BITS), is_inexact);
}
