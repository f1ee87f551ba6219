// Maps the values of one or two arrays to words, and combines each block of them into one.
//
// A workgroup takes 8,192 values, with half a KiB of workgroup memory. It combines them as a tree of fixed
// shape, so the error stays small and the bits are the same on every run. Zero is the identity.
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "reduction/lib/divergence.wgsl" %}
{% import "reduction/lib/tree.wgsl" as trees %}
{% import "reduction/lib/wide_differences.wgsl" as wide %}
{% set names = ("first", "second")[:inputs] %}
{% for name in names %}
var<storage, read> {{ name }}: array<{{ "vec4u" if aligned else "u32" }}>;
{% endfor %}
var<storage, read_write> partials: array<u32>;

const THREADS = 128u;
const QUADS = 16u * THREADS;

var<workgroup> shares: array<u32, THREADS + 8u>;

fn combine(a: u32, b: u32) -> u32 {
    return {{ "bitcast<u32>(bitcast<f32>(a) + bitcast<f32>(b))" if adds else "max(a, b)" }};
}

// A second attempt scales by 2^{{ power }}, on the bits, so that no compiler moves it past what would overflow.
fn shrunk(x: f32) -> f32 {
    return {{ "times_pow2(x, %d)" % power if power < 0 else "x" }};
}

// Values grow only after a tiny result. Any that would then overflow is equal to the one it is compared with.
fn grown(x: f32, same: bool) -> f32 {
    return {{ "times_pow2(select(x, 0.0, same), %d)" % power if power > 0 else "x" }};
}

fn squared(x: f32) -> f32 {
    return x * x;
}

{% if dtypes %}
{{ wide.declare(names, dtypes) }}
fn map(place: u32) -> u32 {
    let left = first_value(min(place, params.count - 1u));
    let right = second_value(min(place, params.count - 1u));
    let a = scaled_difference(left, vec2u(), 0);
    let b = scaled_difference(right, vec2u(), 0);
    let same = all(left == right);
    let gap = scaled_difference(left, right, {{ [power, 0] | max }});
    let difference = scaled_difference(left, right, {{ power }});
    return select(0u, bitcast<u32>({{ map }}), place < params.count);
}

fn mapped_quad(quad: u32) -> u32 {
    var words = vec4u();
    for (var i = params.zero; i < 4u; i++) {
        words = vec4u(words.yzw, map(4u * quad + i));
    }
    return {{ trees.tree_of("words[{}]", 4) }};
}
{% else %}
fn map(bits: u32, second_bits: u32) -> u32 {
    let a = bitcast<f32>(bits);
    let b = bitcast<f32>(second_bits);
    let same = a == b;
    let gap = grown(a, same) - grown(b, same);
    let difference = shrunk(grown(a, same)) - shrunk(grown(b, same));
    return bitcast<u32>({{ map }});
}

fn mapped_quad(quad: u32) -> u32 {
    let places = 4u * quad + vec4u(0u, 1u, 2u, 3u);
{% for name in names %}
{% if aligned %}
    let {{ name }}_bits = {{ name }}[params.{{ name }}_offset / 4u + min(quad, (params.count - 1u) / 4u)];
{% else %}
    let {{ name }}_at = params.{{ name }}_offset + min(places, vec4u(params.count - 1u));
    let {{ name }}_bits = vec4u({% for i in "xyzw" %}{{ name }}[{{ name }}_at.{{ i }}], {% endfor %});
{% endif %}
{% endfor %}
    let mapped = vec4u({% for i in "xyzw" %}map(first_bits.{{ i }}, {{ names[-1] }}_bits.{{ i }}), {% endfor %});
    let words = select(vec4u(), mapped, places < vec4u(params.count));
    return {{ trees.tree_of("words[{}]", 4) }};
}
{% endif %}

@compute @workgroup_size(128)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_number(id);
    if group >= params.groups {
        return;
    }
    var total = 0u;
    for (var quad = group * QUADS + thread; quad < (group + 1u) * QUADS; quad += 4u * THREADS) {
        total = combine(total, {{ trees.tree_of("mapped_quad(quad + {}u * THREADS)", 4) }});
    }
    shares[thread] = total;
    workgroupBarrier();
    if thread < 8u {
        shares[THREADS + thread] = {{ trees.tree_of("shares[thread + {}u * 8u]", 16) }};
    }
    workgroupBarrier();
    if thread == 0u {
        partials[params.first_partial + group] = {{ trees.tree_of("shares[THREADS + {}u]", 8) }};
    }
}
