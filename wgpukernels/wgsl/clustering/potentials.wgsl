// Gives the potential that each row would have if each trial's candidate became a seed, and their sums.
//
// A workgroup takes one segment of rows, four to a thread, with 8.1 KiB of workgroup memory.
{% import "clustering/lib/centres.wgsl" as centres %}
{% include "lib/float.wgsl" %}
{% include "lib/row_stats.wgsl" %}
{% include "clustering/lib/seeding.wgsl" %}
{{ centres.declare_weights(cosine) }}
var<storage, read> distances: array<f32>;  // a row for each trial, as in the next two
var<storage, read_write> potentials: array<f32>;
var<storage, read_write> sums: array<f32>;
var<storage, read_write> seeding: Seeding;

const THREADS = SEGMENT_ROWS / 4u;
// Past every square distance. The spare word spreads the trials over the memory banks.
const UNSEEDED = 0x1p92f;
const TRIAL_WORDS = THREADS + 1u;

var<workgroup> shares: array<f32, MOST_TRIALS * TRIAL_WORDS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let segment = group_number(id);
    if segment >= params.groups {
        return;
    }
    if params.first_segment + segment + thread == 0u {
        seeding.round += 1u;
    }
    var weight = vec4f();
    var before = vec4f();
{% for i in range(4) %}
    let row{{ i }} = segment * SEGMENT_ROWS + {{ i }}u * THREADS + thread;
    if row{{ i }} < params.rows && has_direction(row{{ i }}) {
        weight[{{ i }}] = given_weight(row{{ i }});
        before[{{ i }}] = select(potentials[seeding.best * params.rows + row{{ i }}], weight[{{ i }}] * UNSEEDED, params.is_first == 1u);
    }
{% endfor %}
    for (var trial = 0u; trial < params.trials; trial++) {
        var sum = 0.0;
{% for i in range(4) %}
        if row{{ i }} < params.rows {
            let scaled = times_pow2(distances[trial * params.rows + row{{ i }}], exponent(params.scale));
            let square = select(scaled * scaled, 0.0, scaled * scaled <= params.noise);
            let potential = select(min(before[{{ i }}], weight[{{ i }}] * square), before[{{ i }}], params.is_first == 1u);
            potentials[trial * params.rows + row{{ i }}] = potential;
            sum += potential;
        }
{% endfor %}
        shares[trial * TRIAL_WORDS + thread] = sum;
    }
    workgroupBarrier();
    if thread < params.trials {
        var sum = 0.0;
        for (var other = params.zero; other < THREADS; other++) {
            sum += shares[thread * TRIAL_WORDS + other];
        }
        sums[thread * params.segments + params.first_segment + segment] = sum;
    }
}
