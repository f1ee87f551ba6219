// Shortens the middle axis of an array (sheets, length, columns) to `params.partials`, by sums or by extremes.
//
// A thread combines up to {{ fan_in }} values of one column, with no workgroup memory. They lie `params.lanes` rows apart,
// so that neighbouring threads read neighbouring words however few the columns are.
//
// Ways of combining:
//   sum      a partial sum has a second word, the same sum scaled down, which stands in if the first overflows
//   doubles  a sum in float64
//   extreme  the greatest float32, or with `params.flip` the least; NaN wins
//   wide     the same, for the types of lib/wide_keys.wgsl
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
{% import "reduction/lib/tree.wgsl" as trees %}
var<storage, read> source: array<u32>;
var<storage, read_write> output: array<u32>;

const THREADS = {{ threads }}u;
const FAN_IN = {{ fan_in }}u;

// A thread's values, as places in `source`.
struct Walk {
    start: u32,
    stride: u32,
    count: u32,
}

{% if combining == "sum" %}
const SHRINK = -64;

alias Subtotal = u32;

fn combine(a: Subtotal, b: Subtotal) -> Subtotal {
    return bitcast<u32>(bitcast<f32>(a) + bitcast<f32>(b));
}

fn scaled(bits: u32, power: i32) -> u32 {
    return bitcast<u32>(times_pow2(bitcast<f32>(bits), power));
}

fn load(at: u32) -> Subtotal {
    return source[at];
}

fn load_shrunk(at: u32) -> Subtotal {
    let bits = source[at + params.source_words - 1u];
    return select(scaled(bits, SHRINK), bits, params.source_words == 2u);
}

fn write(at: u32, walk: Walk) {
    var sum = total_by_load(walk);
    var shrunk = scaled(sum, SHRINK);
    if magnitude(from_bits(sum)) >= INF_BITS {
        shrunk = total_by_load_shrunk(walk);
        sum = scaled(shrunk, -SHRINK);
    }
    output[at + params.output_words - 1u] = shrunk;
    output[at] = sum;
}
{% elif combining == "doubles" %}
{% include "reduction/lib/double_sum.wgsl" %}
alias Subtotal = vec2u;

fn combine(a: Subtotal, b: Subtotal) -> Subtotal {
    return double_sum(a, b);
}

fn load(at: u32) -> Subtotal {
    return vec2u(source[at + 1u], source[at]);
}

fn write(at: u32, walk: Walk) {
    let sum = total_by_load(walk);
    output[at] = sum.y;
    output[at + 1u] = sum.x;
}
{% elif combining == "extreme" %}
alias Subtotal = u32;

fn combine(a: Subtotal, b: Subtotal) -> Subtotal {
    return max(a, b);
}

fn load(at: u32) -> Subtotal {
    return ranking(source[at], params.flip, NONE);
}

fn write(at: u32, walk: Walk) {
    output[at] = bits_of(total_by_load(walk) ^ params.flip);
}
{% else %}
{% include "lib/wide_keys.wgsl" %}
alias Subtotal = vec2u;

fn combine(a: Subtotal, b: Subtotal) -> Subtotal {
    return select(a, b, precedes(a, b));
}

fn load(at: u32) -> Subtotal {
    return wide_ranking(wide_value(source[at], source[at + params.value_words - 1u]), params.flip, NONE);
}

fn write(at: u32, walk: Walk) {
    let value = wide_value_of(total_by_load(walk) ^ vec2u(params.flip));
    output[at] = value.y;
    output[at + params.value_words - 1u] = value.x;
}
{% endif %}

{% for load in ("load", "load_shrunk") if load == "load" or combining == "sum" %}
// Zero is the identity.
fn {{ load }}_step(walk: Walk, step: u32) -> Subtotal {
    return select(Subtotal(0u), {{ load }}(walk.start + min(step, walk.count - 1u) * walk.stride), step < walk.count);
}

fn total_by_{{ load }}(walk: Walk) -> Subtotal {
    var total = Subtotal(0u);
    for (var step = 0u; step < walk.count; step += 8u) {
        total = combine(total, {{ trees.tree_of(load ~ "_step(walk, step + {}u)", 8) }});
    }
    return total;
}

{% endfor %}
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let number = group_number(id) * THREADS + thread;
    let sheet = number / params.columns / params.partials;
    if sheet >= params.sheets {
        return;
    }
    let part = number / params.columns % params.partials;
    let row = part / params.lanes * params.lanes * FAN_IN + part % params.lanes;
    let place = (sheet * params.length + row) * params.columns + number % params.columns;
    let walk = Walk(
        params.offset + place * params.source_words,
        params.lanes * params.columns * params.source_words,
        min((params.length - row + params.lanes - 1u) / params.lanes, FAN_IN),
    );
    write(number * params.output_words, walk);
}
