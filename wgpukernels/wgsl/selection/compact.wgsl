// Writes the positions of the scores that reach a minimum, in order, given the counts from count_passing.wgsl.
//
// A workgroup takes 16,384 scores and 3 KiB of workgroup memory. It gathers a bit for each score, and finds a
// hit's place from the counts of earlier workgroups and the bits before its own.
{% import "selection/lib/threshold.wgsl" as threshold %}
{{ threshold.declare(wide) }}
var<storage, read> counts: array<u32>;
var<storage, read_write> positions: array<vec2u>;

var<workgroup> total: atomic<u32>;
var<workgroup> bits: array<atomic<u32>, 2u * THREADS>;
var<workgroup> sums: array<u32, THREADS>;

fn bits_of_thread(thread: u32) -> vec2u {
    return vec2u(atomicLoad(&bits[2u * thread]), atomicLoad(&bits[2u * thread + 1u]));
}

fn ones(words: vec2u) -> u32 {
    return countOneBits(words.x) + countOneBits(words.y);
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_number(id);
    if group >= params.groups {
        return;
    }
    let first = group * STEPS * THREADS;
    if thread == 0u {
        atomicStore(&total, 0u);
    }
    atomicStore(&bits[thread], 0u);
    atomicStore(&bits[THREADS + thread], 0u);
    workgroupBarrier();
    var earlier = 0u;
    for (var other = thread; other < group; other += THREADS) {
        earlier += counts[other];
    }
    atomicAdd(&total, earlier);
    for (var at = thread; at < STEPS * THREADS; at += THREADS) {
        if passes(first + at) {
            atomicOr(&bits[at / 32u], 1u << (at % 32u));
        }
    }
    workgroupBarrier();

    // An inclusive scan over the threads, each of which counts 64 neighbouring bits.
    var sum = ones(bits_of_thread(thread));
    sums[thread] = sum;
    for (var gap = 1u; gap < THREADS; gap *= 2u) {
        workgroupBarrier();
        sum += select(0u, sums[(thread - gap) % THREADS], thread >= gap);
        workgroupBarrier();
        sums[thread] = sum;
    }
    workgroupBarrier();

    for (var at = thread; at < STEPS * THREADS; at += THREADS) {
        let words = bits_of_thread(at / 64u);
        let high = at % 64u >= 32u;
        let from_here = select(words.x, words.y, high) >> (at % 32u);
        if (from_here & 1u) == 1u {
            let place = sums[at / 64u] - ones(vec2u(from_here, select(words.y, 0u, high)));
            positions[atomicLoad(&total) + place] = vec2u(params.first_index + first + at, 0u);
        }
    }
}
