// The scores that count_passing.wgsl and compact.wgsl test. A workgroup of either takes STEPS * THREADS of them.
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
var<storage, read> scores: array<u32>;

const THREADS = 256u;
const STEPS = 64u;

fn passes(position: u32) -> bool {
    let score = scores[params.offset + min(position, params.length - 1u)];
    let is_number = (score & ~SIGN_BIT) <= INF_BITS;
    return (position < params.length) & is_number & (key_of(score) >= params.minimum_key);
}

