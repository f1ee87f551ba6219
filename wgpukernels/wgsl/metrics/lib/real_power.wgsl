// Minkowski's terms and root for any exponent `params.metric_p`, relative to the pair's largest difference.

// (|difference| / peak)^p by logarithms. Exponents and mantissas are taken apart, so that nothing overflows.
fn scaled_power(difference: f32, peak: f32) -> f32 {
    let octaves = f32(exponent(difference) - exponent(peak));
    let log_ratio = octaves + (log2(mantissa(difference)) - log2(mantissa(peak)));
    return select(0.0, exp2(clamp(params.metric_p * log_ratio, -126.0, 0.0)), is_normal(difference));
}

fn scaled_root(sum: f32, peak: f32) -> f32 {
    // Without weights the peak's own term is 1.
    let least_sum = select(1.0, 0x1p-126f, WEIGHTED);
    let octaves = clamp(log2(max(sum, least_sum)) / params.metric_p, -300.0, 300.0);
    let distance = times_pow2(mantissa(peak) * exp2(fract(octaves)), exponent(peak) + i32(floor(octaves)));
    return unless_bad_weights(sum, unless_degenerate(peak, distance));
}

