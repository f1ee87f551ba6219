// Moves each centre by its rows' mean difference from it, and reports its tally and the square of the move.
// With `params.spherical`, the centre is then scaled to norm 1. One with no weight or no direction stays.
//
// A workgroup takes one centre, with {{ 4 * threads }} bytes of workgroup memory.
{% include "lib/float.wgsl" %}
{% if wide and sparse %}
{% include "lib/encodings/float64.wgsl" %}
{% endif %}
var<storage, read> centres: array<{{ "vec2u" if wide else "f32" }}>;
var<storage, read> totals: array<u32>;
var<storage, read_write> moved: array<{{ "vec2u" if wide else "f32" }}>;
var<storage, read_write> reports: array<u32>;

const THREADS = {{ threads }}u;

var<workgroup> shares: array<f32, THREADS>;

fn group_sum(own: f32, thread: u32) -> f32 {
    workgroupBarrier();
    shares[thread] = own;
    for (var half = THREADS / 2u; half > 0u; half /= 2u) {
        workgroupBarrier();
        if thread < half {
            shares[thread] += shares[thread + half];
        }
    }
    workgroupBarrier();
    return shares[0];
}

{% if sparse %}
{% include "clustering/sparse/lib/steps.wgsl" %}
{% else %}
// Still times `params.scale`.
fn step_of(centre: u32, feature: u32) -> f32 {
    let sums = centre * 4u * (params.quads + 1u);
    let weight = from_bits(totals[sums + 4u * params.quads]);
    return select(0.0, from_bits(totals[sums + feature]) / weight, is_normal(weight));
}
{% endif %}

{% if wide %}
{% include "clustering/lib/double_sum.wgsl" %}
{% else %}
fn mean_of(centre: u32, feature: u32) -> f32 {
{% set value = "centres[centre * 4u * params.quads + feature]" %}
    return {{ "select(0.0, %s, is_in_every_row(centre, feature))" % value if sparse else value }} + times_pow2(step_of(centre, feature), -exponent(params.scale));
}
{% endif %}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let centre = group_number(id);
    if centre >= params.groups {
        return;
    }
    let width = 4u * params.quads;
{% if not wide %}
    var square = 0.0;
    for (var feature = thread; feature < width * params.spherical; feature += THREADS) {
        square = fma(mean_of(centre, feature), mean_of(centre, feature), square);
    }
    square = select(1.0, group_sum(square, thread), params.spherical == 1u);
{% endif %}
    var shift = 0.0;
    for (var feature = thread; feature < width; feature += THREADS) {
        let at = centre * width + feature;
{% if wide and sparse %}
        let base = select(vec2u(), centres[at], is_in_every_row(centre, feature));
        moved[at] = double_sum(base, step_of(centre, feature), -exponent(params.scale));
        let given_up = narrowed(doubles_in((centres[at] - base).xyxy, vec4u())).x;
        let step = step_of(centre, feature) - times_pow2(from_bits(given_up), exponent(params.scale));
{% elif wide %}
        let step = step_of(centre, feature);
        moved[at] = double_sum(centres[at], step, -exponent(params.scale));
{% else %}
        let mean = select(mean_of(centre, feature) / root(square), mean_of(centre, feature), params.spherical == 0u);
        moved[at] = select(centres[at], mean, square > 0x1p-40f);
        let step = times_pow2(moved[at] - centres[at], exponent(params.scale));
{% endif %}
        shift = fma(step, step, shift);
    }
    shift = group_sum(shift, thread);
    if thread < 5u {
        reports[5u * centre + thread] = select(totals[{{ "4u * centre" if sparse else "centre * (width + 4u) + width" }} + thread % 4u], bitcast<u32>(shift), thread == 4u);
    }
}
