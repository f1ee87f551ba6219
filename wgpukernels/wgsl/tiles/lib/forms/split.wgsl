// Each value as PARTS float32s: its nearest, then the rest in one float or exactly in two.
// Above the flags, the stats bound the norm of what the nearest values leave out.

// A row of values all below this can differ from another by too little to square.
const SMALL_BITS = (127u - 10u) << 23u;

fn load_split(first: u32) -> Split {
    let values = source_split(row_start, select(vec4u(), features(first), in_row(first)));
    let factors = weighting_at(first, 0u);
    return Split(
        select(vec4f(), select(values.high, values.high * factors, WEIGHTED), in_row(first)),
        select(vec4f(), values.middle * factors, in_row(first)),
        select(vec4f(), values.low * factors, in_row(first)),
    );
}

// The p-norm is at most sum^(1 / p) * largest^(1 - 1 / p). The margin covers this function's own roundings.
fn norm_bound(sum: f32, largest: f32) -> f32 {
    let bound = exp2(mix(log2(largest), log2(sum), params.metric_inverse_order));
    return select(0.0, 1.01 * bound, is_normal(largest));
}

fn pack_row() -> u32 {
    var largest = vec4u();
    var negated_least = vec4u();
    var rest_sums = vec4f();
    var largest_rests = vec4f();
    for (var k = lane; writes_at(VALUE_WORDS * k); k += STRIDE) {
        let values = load_split(k);
        let bits = bitcast<vec4u>(values.high);
        let rest = values.middle + values.low;
        largest = max(largest, magnitudes(bits));
        negated_least = max(negated_least, vec4u() - magnitudes(bits));
        rest_sums += abs(rest);
        largest_rests = max(largest_rests, abs(rest));
        write_part(k, 0u, bits);
        if PARTS == 2u {
            write_part(k, 1u, bitcast<vec4u>(rest));
        } else if PARTS == 3u {
            write_part(k, 1u, bitcast<vec4u>(values.middle));
            write_part(k, 2u, bitcast<vec4u>(values.low));
        }
    }
    let peak = row_max(largest);
    let flags = range_flags(peak, row_max(negated_least)) | select(0u, HAS_TINY, peak - 1u < SMALL_BITS);
    let rounding = norm_bound(row_sum(rest_sums), from_bits(row_max(bitcast<vec4u>(largest_rests))));
    return flags | (bitcast<u32>(rounding) & ~FLAGS);
}
