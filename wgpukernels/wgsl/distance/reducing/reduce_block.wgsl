// Reduces a stored block of distances, for pairs that reduce_tiles.wgsl cannot take.
// A thread takes one row along one track, with no workgroup memory.
{% import "distance/reducing/lib/tracks.wgsl" as tracks %}
{{ tracks.declare(reduction, term, grouping) }}
var<storage, read> distances: array<f32>;

const THREADS = {{ threads }}u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let number = group_number(id) * THREADS + thread;
    let track = number % params.tracks;
    let row = number / params.tracks;
    if row >= params.end_row {
        return;
    }
    var total = Total();
    for (var turn = 0u; turn < params.track_cells; turn++) {
        let first_slot = (track * params.track_cells + turn) * {{ grouping.size }}u;
{{ tracks.load_cell(term, grouping, "first_slot") }}
{% set distances = [] %}
{% for c in range(grouping.size) %}
{% set _ = distances.append("distances[row * params.columns + source_column%d]" % c) %}
{% endfor %}
{{ tracks.take_cell(term, "total", distances) -}}
    }
}
