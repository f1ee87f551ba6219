// The scores that count_passing.wgsl and compact.wgsl test. A workgroup of either takes STEPS * THREADS of them.
{% macro declare(wide) %}
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
var<storage, read> scores: array<u32>;

const THREADS = 256u;
const STEPS = 64u;

{% if wide %}
{% include "lib/wide_keys.wgsl" %}
fn passes(position: u32) -> bool {
    let at = params.offset + min(position, params.length - 1u) * params.value_words;
    let score = wide_value(scores[at], scores[at + params.value_words - 1u]);
    let minimum = wide_value(params.minimum_first_word, params.minimum_last_word);
    return (position < params.length) & !is_wide_nan(score) & !precedes(wide_key(score), wide_key(minimum));
}
{% else %}
fn passes(position: u32) -> bool {
    let score = scores[params.offset + min(position, params.length - 1u)];
    let is_number = (score & ~SIGN_BIT) <= INF_BITS;
    return (position < params.length) & is_number & (key_of(score) >= params.minimum_key);
}
{% endif %}
{% endmacro %}
