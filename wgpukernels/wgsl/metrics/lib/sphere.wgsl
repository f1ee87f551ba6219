// Angles between unit vectors. Half of the angle has the tangent |a - b| / |a + b|, which is accurate at any angle.

const PI = 3.14159265359;

fn square_tangent(difference_square: f32, sum_square: f32) -> f32 {
    return difference_square / max(sum_square, 0x1p-80f);
}

// At most the square tangent for any unit vector whose difference has this square or a larger one.
fn least_square_tangent(difference_square: f32) -> f32 {
    let lowered = difference_square * (1.0 - 0x1p-19f);
    return square_tangent(lowered, 4.0 - lowered);
}

// WGSL's `atan` may be 4,096 ulp off. This halves the angle once more, and sums the series.
fn central_angle(tangent_square: f32, stats: u32) -> f32 {
    let is_obtuse = tangent_square > 1.0;
    let square = select(tangent_square, 1.0 / max(tangent_square, 1.0), is_obtuse);
    let t = sqrt(square) / (1.0 + sqrt(1.0 + square));
    var series = -1.0 / 15.0;
{% for odd in range(13, 0, -2) %}
    series = fma(series, t * t, {{ loop.cycle("", "-") }}1.0 / {{ odd }}.0);
{% endfor %}
    let angle = 4.0 * t * series;
    return nan_if((stats & NOT_FINITE) != 0u, select(angle, PI - angle, is_obtuse));
}
