// Sums the rows' weighted differences from their centres, in runs of {{ run }} entries that are sorted by label.
// The rows of one label in one run go to slot `run + label`, which no others share. Of sparse rows, only the tallies are summed.
//
// A thread takes one quad of one run, with no workgroup memory.
{% import "clustering/lib/centres.wgsl" as centres %}
{% if not reading.sparse %}
{{ centres.declare_rows(reading) }}
{{ centres.declare_residual(reading) }}
{% endif %}
{% include "clustering/lib/tallies.wgsl" %}
var<storage, read> entries: array<vec2u>;
var<storage, read> tallies: array<vec4u>;
var<storage, read_write> partials: array<vec4u>;

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = group_number(id) * {{ threads }}u + thread;
    let run = item / (params.quads + 1u);
    let quad = item % (params.quads + 1u);
    let end = min((run + 1u) * {{ run }}u, params.rows);
    var sums = vec4u();
    for (var at = run * {{ run }}u; at < end; at++) {
        let entry = entries[at];
        let tally = tallies[entry.y];
{% if reading.sparse %}
        sums = added(sums, tally, quad);
{% else %}
        let values = from_bits(tally.x) * residual(source_start(entry.y), entry.x, min(quad, params.quads - 1u));
        sums = added(sums, select(bitcast<vec4u>(values), tally, quad == params.quads), quad);
{% endif %}
        if at + 1u == end || entries[at + 1u].x != entry.x {
            partials[(run + entry.x) * (params.quads + 1u) + quad] = sums;
            sums = vec4u();
        }
    }
}
