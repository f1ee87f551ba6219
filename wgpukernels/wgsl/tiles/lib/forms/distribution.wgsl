// The row scaled to sum 1. One with a negative value, or with only zeros, is no distribution and becomes zero.

fn pack_row() -> u32 {
    let peak = row_peak();
    var parts = vec4f();
    var negative = vec4u();
    for (var k = lane; k < params.dim; k += STRIDE) {
        parts += rescale(load(k), peak);
        negative |= vec4u(load(k) - vec4u(SIGN_BIT + 1u) < vec4u(INF_BITS));
    }
    let inverse_total = 1.0 / row_sum(parts);
    let flags = (range_flags(peak, 0u) & NOT_FINITE) | select(0u, NO_DIRECTION, row_max(negative) == 1u || peak == 0u);
    for (var k = lane; writes_at(k); k += STRIDE) {
        // Dividing by an infinite sum leaves NaN for each inf and zero elsewhere.
        let undefined = in_row(k) & (vec4(peak > INF_BITS) | (load(k) == vec4u(INF_BITS)));
        let probabilities = select(vec4f(), rescale(load(k), peak) * inverse_total, flags == 0u);
        write_step(k, select(bitcast<vec4u>(probabilities), vec4u(hidden(NAN_BITS)), undefined));
    }
    return flags;
}

