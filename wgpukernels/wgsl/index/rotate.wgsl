// Splits each row into its length along the nearest of the index's axes and a rest, and rotates the rest so that
// every value is about normal. `index/codecs/rotation.py` undoes it, and metrics/lib/estimates.wgsl describes the trailer.
//
// A workgroup of 32 takes one row, with 128 bytes of workgroup memory. An output row has `params.width` values,
// its trailer, and as many values again, since each stage of the rotation writes where the last one read.
{% import "lib/chunk.wgsl" as chunk %}
{% include "lib/float.wgsl" %}
{% include "lib/row_stats.wgsl" %}
{% include "index/lib/row_sums.wgsl" %}
{{ chunk.declare(format) }}
var<storage, read> axes: array<vec4f>;
var<storage, read_write> rotated: array<vec4u>;
var<storage, read_write> peaks: array<u32>;

fn scramble(seed: u32) -> u32 {
    let mixed = (seed ^ (seed >> 16u)) * 0x7feb352du;
    return (mixed ^ (mixed >> 15u)) * 0x846ca68bu;
}

// Flips the signs of a quad's values, in the same random way each time.
fn flipped(bits: vec4u, quad: u32, stage: u32) -> vec4u {
    let random = scramble((stage + 1u) * (params.width / 4u) + quad);
    return bits ^ ((vec4u(random) << vec4u(0u, 1u, 2u, 3u)) & vec4u(SIGN_BIT));
}

fn mixed_quad(v: vec4f) -> vec4f {
    let pairs = vec4f(v.x + v.y, v.x - v.y, v.z + v.w, v.z - v.w);
    return 0.5 * vec4f(pairs.xy + pairs.zw, pairs.xy - pairs.zw);
}

// Takes four values a quarter of the row apart, flips their signs at random, and mixes them into one quad.
fn butterfly(start: u32, quad: u32, stage: u32) -> vec4f {
    let quads = params.width / 4u;
    let at = quad + vec4u(0u, 1u, 2u, 3u) * quads;
    let bits = vec4u(
        rotated[start + at.x / 4u][at.x % 4u],
        rotated[start + at.y / 4u][at.y % 4u],
        rotated[start + at.z / 4u][at.z % 4u],
        rotated[start + at.w / 4u][at.w % 4u],
    );
    return mixed_quad(bitcast<vec4f>(flipped(bits, quad, stage)));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) index: u32) {
    let row = group_number(id);
    if row >= params.groups {
        return;
    }
    thread = index;
    let start = source_start(row);
    let quads = params.width / 4u;
    var largest = vec4u();
    for (var quad = thread; quad < quads; quad += THREADS) {
        largest = max(largest, source_quad(start, quad) & vec4u(magnitude_mask()));
    }
    let peak = row_max(largest);
    let power = max(exponent(from_bits(peak)), -126);

    var squares = vec4f();
    var own = 0u;
    var along = 0.0;
    for (var axis = 0u; axis < params.axes; axis++) {
        var products = vec4f();
        squares = vec4f();
        for (var quad = thread; quad < quads; quad += THREADS) {
            let values = rescale(source_quad(start, quad), peak);
            squares = fma(values, values, squares);
            products = fma(values, axes[axis * quads + quad], products);
        }
        let product = row_sum(products);
        let is_nearer = abs(product) > abs(along);
        own = select(own, axis, is_nearer);
        along = select(along, product, is_nearer);
    }
    let norm = root(row_sum(squares));
    let by_direction = params.by_direction == 1u;
    let gain = select(times_pow2(1.0, min(power, HUGE_EXPONENT)), 1.0 / max(norm, UNDERFLOW), by_direction);

    let first = row * (2u * quads + 1u);
    let halves = vec2u(first, first + quads + 1u);
    squares = vec4f();
    for (var quad = thread; quad < quads; quad += THREADS) {
        let rest = fma(vec4f(-along), axes[own * quads + quad], rescale(source_quad(start, quad), peak)) * gain;
        squares = fma(rest, rest, squares);
        rotated[halves[params.stages % 2u] + quad] = bitcast<vec4u>(rest);
    }
    let size = select(row_sum(squares), times_pow2(norm, min(power, 110)), by_direction);

    for (var stage = 0u; stage < params.stages; stage++) {
        storageBarrier();
        let half = (params.stages - stage) % 2u;
        for (var quad = thread; quad < quads; quad += THREADS) {
            rotated[halves[1u - half] + quad] = bitcast<vec4u>(butterfly(halves[half], quad, stage));
        }
    }
    if thread == 0u {
        let flags = range_flags(peak, 0u) & select(FLAGS, NOT_FINITE, by_direction);
        rotated[first + quads] = vec4u(ONE_BITS | flags, ONE_BITS | own, bitcast<vec2u>(vec2f(along * gain, size)));
        peaks[row] = peak;
    }
}
