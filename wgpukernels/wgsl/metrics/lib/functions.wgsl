// Functions that any formula may call. The formula's declaration defines `WEIGHTED`.

fn cosine_distance(similarity: f32, stats: u32) -> f32 {
    return nan_if((stats & NO_DIRECTION) != 0u, clamp(1.0 - similarity, 0.0, 2.0));
}

fn cosine_score(similarity: f32, stats: u32, invalid: f32) -> f32 {
    let score = select(clamp(similarity, -1.0, 1.0), invalid, (stats & NO_DIRECTION) != 0u);
    return nan_if((stats & NOT_FINITE) != 0u, score);
}

// Whether a cosine distance could be all rounding error.
fn is_nearly_parallel(distance: f32, dim: u32) -> bool {
    return distance < 0x1p-16f + f32(dim) * 0x1p-25f;
}

// The cosine distance from the squared difference of unit rows, which is accurate near 0. What scaling two
// equal rows to norm 1 can leave between them counts as nothing.
fn chord_distance(square: f32, stats: u32, dim: u32) -> f32 {
    let noise = (f32(dim) / 16.0 + 48.0) * 0x1p-24f;
    let distance = select(min(0.5 * square, 2.0), 0.0, square <= noise * noise);
    return select(distance, 1.0, (stats & NO_DIRECTION) != 0u);
}

// The most that rounding two wide rows can have changed their distance, given the `gain` of the metric.
fn rounding_error(row_stats: u32, column_stats: u32, gain: f32) -> f32 {
    return gain * (rounding_of(row_stats) + rounding_of(column_stats));
}

// A NaN with no sign sorts after every distance.
fn positive_if_nan(x: f32) -> f32 {
    return nan_if(magnitude(x) > INF_BITS, x);
}

fn squared(x: f32) -> f32 {
    return x * x;
}

fn overflowed(distance: f32, stats: u32) -> bool {
    return (magnitude(distance) >= INF_BITS) & ((stats & (HAS_HUGE | NOT_FINITE)) == HAS_HUGE);
}

fn may_have_underflowed(distance: f32, stats: u32) -> bool {
    return (magnitude(distance) < TINY_BITS) & ((stats & HAS_TINY) != 0u);
}

// a * b / 2^SHRINK, of which the longest row's sum cannot overflow. The last step also keeps the product
// from being fused with an addition, so that equal and opposite terms cancel exactly.
const SHRINK = 148;

fn shrunk_product(a: f32, b: f32) -> f32 {
    return times_pow2(times_pow2(a, -65) * times_pow2(b, -65), 130 - SHRINK);
}

// `peak` is a pair's largest |a - b|. When it is zero, infinite or NaN, it is also the distance.
fn unless_degenerate(peak: f32, distance: f32) -> f32 {
    return select(peak, distance, is_normal(peak));
}

// Weights can make a sum of powers negative or not finite, whatever the peak. The distance is then NaN or inf.
fn unless_bad_weights(sum: f32, distance: f32) -> f32 {
    let bits = hidden(bitcast<u32>(sum));
    return from_bits(select(bitcast<u32>(distance), min(bits, hidden(NAN_BITS)), WEIGHTED & (bits >= INF_BITS)));
}

