{# Takes the place of wgsl/tiles/lib/loop/subgroup_matrix.wgsl, so that any adapter can run any shape of matrix unit.
   An operand is its offset and pitch in `stage`. Each thread of a subgroup holds every LANES-th sum of a fragment. #}

{% macro enable(shape) %}
const LANES = {{ shape.subgroup_size }}u;
const OWN_SUMS = {{ shape.m * shape.n }}u / LANES;
alias Fragment = array<{{ shape.result }}, OWN_SUMS>;

fn staged_word(operand: vec2u, row: u32, word: u32) -> u32 {
    return stage[operand.x + row * operand.y + word / 4u][word % 4u];
}

// Adds as coarsely as any float16 unit is known to: both terms lose what is below the larger one's last bit.
fn chopped_sum(sum: f32, term: f32) -> f32 {
    let last_bit = bitcast<f32>(max(bitcast<u32>(max(abs(sum), abs(term))) & 0x7f800000u, 24u << 23u) - (23u << 23u));
    return (trunc(sum / last_bit) + trunc(term / last_bit)) * last_bit;
}

fn multiplied(a: vec2u, b: vec2u, before: Fragment, thread: u32) -> Fragment {
    var sums = before;
    for (var own = params.zero; own < OWN_SUMS; own++) {
        let place = own * LANES + thread % LANES;
        for (var word = params.zero; word < {{ shape.k * (shape.component[1:] | int) // 32 }}u; word++) {
            let x = staged_word(a, place / {{ shape.n }}u, word);
            let y = staged_word(b, place % {{ shape.n }}u, word);
{% if shape.component == "f16" %}
            let terms = unpack2x16float(x) * unpack2x16float(y);
            sums[own] = chopped_sum(chopped_sum(sums[own], terms.x), terms.y);
{% else %}
            sums[own] += {{ "dot4I8Packed(x, y)" if shape.component == "i8" else "bitcast<f32>(x) * bitcast<f32>(y)" }};
{% endif %}
        }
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
