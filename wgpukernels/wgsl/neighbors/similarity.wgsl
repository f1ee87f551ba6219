// Turns distances into similarity scores. A thread takes one value, with no workgroup memory.
{% import "metrics/lib/formula.wgsl" as formulas %}
{% include "lib/float.wgsl" %}
{% include "lib/row_stats.wgsl" %}
{{ formulas.functions(weighted=false) }}
var<storage, read> distances: array<f32>;
var<storage, read_write> scores: array<f32>;

// Fractions with denominators up to this are further apart than a score's rounding.
const LARGEST_WHOLE = 2048u;

// Finds the ratio of counts that a score stands for, and rounds that correctly, so that it meets an equal cut-off.
// The score has the distance's rounding, which is coarser than its own: 1 - 3 / 5 is 0.39999998 in float32.
fn as_ratio(score: f32) -> f32 {
    if hidden(bitcast<u32>(score)) >= ONE_BITS {
        return score;
    }
    // Euclid's algorithm gives the continued fraction, whose last convergent that is simple enough is the one.
    var rest = vec2u(1u << 30u, u32(score * 0x1p30f));
    var before = vec2u(1u, 0u);
    var fraction = vec2u(0u, 1u);
    while rest.y != 0u {
        let next = min(rest.x / rest.y, LARGEST_WHOLE + 1u) * fraction + before;
        if next.y > LARGEST_WHOLE {
            break;
        }
        before = fraction;
        fraction = next;
        rest = vec2u(rest.y, rest.x % rest.y);
    }
    let simple = ratio(max(fraction.x, 1u), fraction.y);
    return select(score, simple, (abs(score - simple) < 0x1p-23f) & (fraction.x != 0u));
}

const THREADS = {{ threads }}u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let at = group_number(id) * THREADS + thread;
    if at < params.count {
        let distance = distances[params.source_offset + at];
        scores[params.offset + at] = {{ formula }};
    }
}
