// Sums and maxima over one row, which a workgroup of 32 shares.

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
