// Drawing an item in proportion to its weight. Each gets an exponential waiting time over its weight, and the first
// to arrive wins. This needs no running sums, and never draws a weight of 0.
{% include "lib/hash.wgsl" %}

const RACERS = 256u;

var<workgroup> leaders: array<vec2u, RACERS>;

fn arrival(race: u32, item: u32, weight: f32) -> vec2u {
    let uniform = (f32(hashed(hashed(race ^ params.seed) + hashed(item))) + 0.5) * 0x0.ffffffp-32f;
    // `log` is inaccurate near 1, which is where races among many are won.
    let wait = select(-log(1.0 - uniform), uniform * (1.0 + 0.5 * uniform), uniform < 0x1p-6f);
    let time = log2(wait) - (f32(exponent(weight)) + log2(mantissa(weight)));
    return select(EMPTY, vec2u(key_of(bitcast<u32>(time)), item), is_normal(weight));
}

fn earlier(a: vec2u, b: vec2u) -> vec2u {
    return select(a, b, precedes(b, a));
}

// Gives the workgroup's winning item, or NONE.
fn winner(own: vec2u, thread: u32) -> u32 {
    leaders[thread] = own;
    for (var half = RACERS / 2u; half > 0u; half /= 2u) {
        workgroupBarrier();
        if thread < half {
            leaders[thread] = earlier(leaders[thread], leaders[thread + half]);
        }
    }
    workgroupBarrier();
    return leaders[0].y;
}
