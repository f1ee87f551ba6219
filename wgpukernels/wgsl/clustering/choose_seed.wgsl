// Makes a seed of the candidate that leaves the least potential, and draws the segment of each next candidate.
//
// A workgroup takes one trial, with 3.1 KiB of workgroup memory. Each finds the best candidate for itself.
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "clustering/lib/seeding.wgsl" %}
{% include "clustering/lib/race.wgsl" %}
var<storage, read> sums: array<f32>;
var<storage, read> candidates: array<u32>;
var<storage, read_write> centres: array<u32>;
var<storage, read_write> seeding: Seeding;

var<workgroup> shares: array<f32, RACERS>;

fn best_trial(thread: u32) -> u32 {
    const LANES = RACERS / MOST_TRIALS;
    let trial = min(thread / LANES, params.groups - 1u);
    var sum = 0.0;
    for (var segment = thread % LANES; segment < params.segments; segment += LANES) {
        sum += sums[trial * params.segments + segment];
    }
    shares[thread] = sum;
    workgroupBarrier();
    sum = 0.0;
    for (var lane = params.zero; lane < LANES; lane++) {
        sum += shares[trial * LANES + lane];
    }
    return winner(vec2u(magnitude(sum), trial), thread);
}

@compute @workgroup_size(RACERS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let trial = group_number(id);
    if trial >= params.groups {
        return;
    }
    let best = best_trial(thread);
    var first = EMPTY;
    for (var segment = thread; segment < params.segments; segment += RACERS) {
        first = earlier(first, arrival(2u * (seeding.round * MOST_TRIALS + trial), segment, sums[best * params.segments + segment]));
    }
    workgroupBarrier();
    let segment = winner(first, thread);
    if thread == 0u {
        seeding.segments[trial] = segment;
    }
    if trial + thread == 0u {
        seeding.best = best;
    }
    for (var word = thread; trial == 0u && seeding.round > 1u && word < params.stride; word += RACERS) {
        centres[(seeding.round - 2u) * params.stride + word] = candidates[best * params.stride + word];
    }
}
