{# Takes the place of wgsl/tiles/lib/loop/subgroup_matrix.wgsl, so that any adapter can run any shape of matrix unit.
   An operand is its offset and pitch in `stage`. Each thread of a subgroup holds every LANES-th sum of a fragment. #}

{% macro enable(shape) %}
const LANES = {{ shape.subgroup_size }}u;
const OWN_SUMS = {{ shape.m * shape.n }}u / LANES;
alias Fragment = array<{{ shape.result }}, OWN_SUMS>;

fn staged_word(operand: vec2u, row: u32, word: u32) -> u32 {
    return stage[operand.x + row * operand.y + word / 4u][word % 4u];
}

// Adds as a coarse float16 unit may: the sum and every term are first rounded down to the largest one's last bit,
// and their total is rounded down too.
fn chopped_sum(sum: f32, terms: vec4f) -> f32 {
    let sizes = max(abs(terms.xy), abs(terms.zw));
    let largest = max(abs(sum), max(sizes.x, sizes.y));
    let last_bit = bitcast<f32>(max(bitcast<u32>(largest) & 0x7f800000u, 24u << 23u) - (23u << 23u));
    let total = i32(floor(sum / last_bit)) + dot(vec4i(floor(terms / last_bit)), vec4i(1));
    let lost_bits = max(firstLeadingBit(u32(abs(total)) | 1u), 23u) - 23u;
    return f32((total >> lost_bits) << lost_bits) * last_bit;
}

fn staged_halves(operand: vec2u, row: u32, pair: u32) -> vec4f {
    return vec4f(unpack2x16float(staged_word(operand, row, 2u * pair)), unpack2x16float(staged_word(operand, row, 2u * pair + 1u)));
}

fn multiplied(a: vec2u, b: vec2u, before: Fragment, thread: u32) -> Fragment {
    var sums = before;
    for (var own = params.zero; own < OWN_SUMS; own++) {
        let place = own * LANES + thread % LANES;
{% if shape.component == "f16" %}
        for (var pair = params.zero; pair < {{ shape.k // 4 }}u; pair++) {
            let terms = staged_halves(a, place / {{ shape.n }}u, pair) * staged_halves(b, place % {{ shape.n }}u, pair);
            sums[own] = chopped_sum(sums[own], terms);
        }
{% else %}
        for (var word = params.zero; word < {{ shape.k * (shape.component[1:] | int) // 32 }}u; word++) {
            let x = staged_word(a, place / {{ shape.n }}u, word);
            let y = staged_word(b, place % {{ shape.n }}u, word);
            sums[own] += {{ "dot4I8Packed(x, y)" if shape.component == "i8" else "bitcast<f32>(x) * bitcast<f32>(y)" }};
        }
{% endif %}
    }
    return sums;
}

// Writing one component of a vector may write all four, so the threads take turns.
fn store_fragment(offset: u32, pitch: u32, given: Fragment, thread: u32) {
    var sums = given;
    for (var component = params.zero; component < 4u; component++) {
        for (var own = params.zero; own < OWN_SUMS && thread % 4u == component; own++) {
            let place = own * LANES + thread % LANES;
            stage[offset + place / {{ shape.n }}u * pitch + place % {{ shape.n }}u / 4u][component] = bitcast<u32>(sums[own]);
        }
        workgroupBarrier();
    }
}
{% endmacro %}

{% macro builtin() %}{% endmacro %}

{% macro subgroup() %}(thread / LANES){% endmacro %}

{% macro zeros(shape) %}array<{{ shape.result }}, OWN_SUMS>(){% endmacro %}

{% macro load(shape, side, array, offset, pitch) %}vec2u({{ offset }}, {{ pitch }}){% endmacro %}

{% macro multiply_add(left, right, sums) %}multiplied({{ left }}, {{ right }}, {{ sums }}, thread){% endmacro %}

{% macro store(array, offset, pitch, sums) %}store_fragment({{ offset }}, {{ pitch }}, {{ sums }}, thread){% endmacro %}
