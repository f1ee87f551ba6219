// A set bit where a value is not zero, as in lib/encodings/bits.wgsl. The stats hold their count above the flags.

fn truth_word(word: u32) -> u32 {
    var bits = vec4u();
{% for first in range(8) %}
    bits |= vec4u(are_true(32u * word + {{ first }}u)) << (features({{ first }}u) ^ vec4u(7u));
{% endfor %}
    return bits.x | bits.y | bits.z | bits.w;
}

fn pack_row() -> u32 {
    var count = vec4f();
    for (var k = lane; k < params.dim; k += STRIDE) {
        count += vec4f(are_true(k));
    }
    for (var k = lane; writes_at(k); k += STRIDE) {
        let words = features(k);
        write_step(k, vec4u(truth_word(words.x), truth_word(words.y), truth_word(words.z), truth_word(words.w)));
    }
    return range_flags(row_peak(), 0u) | (u32(row_sum(count)) << 8u);
}

