// What the rotation and its inverse share. A workgroup of 32 takes one row.

const THREADS = 32u;

var<workgroup> shares: array<u32, THREADS>;

var<private> thread: u32;

fn share(word: u32) {
    workgroupBarrier();
    shares[thread] = word;
    workgroupBarrier();
}

// These loops start where the compiler cannot see, as unrolling them would take it long.
fn row_max(mine: vec4u) -> u32 {
    share(max(max(mine.x, mine.y), max(mine.z, mine.w)));
    var most = 0u;
    for (var other = params.zero; other < THREADS; other++) {
        most = max(most, shares[other]);
    }
    return most;
}

fn row_sum(mine: vec4f) -> f32 {
    share(bitcast<u32>(dot(mine, vec4f(1.0))));
    var sum = 0.0;
    for (var other = params.zero; other < THREADS; other++) {
        sum += from_bits(shares[other]);
    }
    return sum;
}

fn scramble(seed: u32) -> u32 {
    let mixed = (seed ^ (seed >> 16u)) * 0x7feb352du;
    return (mixed ^ (mixed >> 15u)) * 0x846ca68bu;
}

// Flips the signs of a quad's values, in the same random way each time.
fn flipped(bits: vec4u, quad: u32, stage: u32) -> vec4u {
    let random = scramble((stage + 1u) * (params.width / 4u) + quad);
    return bits ^ ((vec4u(random) << vec4u(0u, 1u, 2u, 3u)) & vec4u(SIGN_BIT));
}

// It is its own inverse.
fn mixed_quad(v: vec4f) -> vec4f {
    let pairs = vec4f(v.x + v.y, v.x - v.y, v.z + v.w, v.z - v.w);
    return 0.5 * vec4f(pairs.xy + pairs.zw, pairs.xy - pairs.zw);
}
