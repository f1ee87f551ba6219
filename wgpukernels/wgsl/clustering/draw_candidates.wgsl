// Draws each trial's next candidate from its segment, if that is among these rows. Once no row has any potential,
// the candidates stay, and repeat earlier seeds.
//
// A workgroup takes one trial, with 2 KiB of workgroup memory.
{% import "clustering/lib/centres.wgsl" as centres %}
{{ centres.declare_rows(reading) }}
{{ centres.declare_copy(reading, "candidates") }}
{% include "clustering/lib/seeding.wgsl" %}
{% include "clustering/lib/race.wgsl" %}
var<storage, read> potentials: array<f32>;
var<storage, read> seeding: Seeding;

@compute @workgroup_size(RACERS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let trial = group_number(id);
    if trial >= params.groups {
        return;
    }
    let segment = seeding.segments[trial] - params.first_segment;
    if segment >= (params.rows + SEGMENT_ROWS - 1u) / SEGMENT_ROWS {
        return;
    }
    var first = EMPTY;
    for (var row = segment * SEGMENT_ROWS + thread; row < min((segment + 1u) * SEGMENT_ROWS, params.rows); row += RACERS) {
        first = earlier(first, arrival(2u * (seeding.round * MOST_TRIALS + trial) + 1u, row, potentials[seeding.best * params.rows + row]));
    }
    copy_row(winner(first, thread), trial, thread, RACERS);
}
