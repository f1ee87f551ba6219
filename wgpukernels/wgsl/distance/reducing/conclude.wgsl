// Turns totals into results, in one window of a matrix with a column for each group.
// A thread takes one result, with no workgroup memory.
{% import "distance/reducing/lib/totals.wgsl" as totals %}
{{ totals.declare(reduction) }}
{% include "lib/placement.wgsl" %}
var<storage, read> totals: array<Total>;
{% if reduction.averages %}
{% include "metrics/lib/quotients.wgsl" %}
{% include "lib/row_stats.wgsl" %}
var<storage, read> sizes: array<u32>;  // of the groups
{% endif %}
{% if adds_rows %}
// A row of the matrix is the sum of the results for the rows from one of these to the next.
var<storage, read> row_starts: array<u32>;
{% endif %}
var<storage, read_write> output: array<f32>;

const THREADS = {{ threads }}u;

fn result_at(row: u32, label: u32) -> f32 {
    let result = result_of(totals[label * params.total_rows + row]);
    return {{ "quotient(result, f32(sizes[label]))" if reduction.averages else "result" }};
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let number = group_number(id) * THREADS + thread;
    let column = number % params.columns;
    let places = row_places(params.first_row + number / params.columns);
    if !is_stored(places, column) {
        return;
    }
    let row = params.top + params.first_row + number / params.columns;
    let label = params.first_label + column;
{% if adds_rows %}
    var sum = TwoFloats();
    for (var added = row_starts[row]; added < row_starts[row + 1u]; added++) {
        sum = two_sum(sum, TwoFloats(result_at(added, label), 0.0));
    }
{% endif %}
    output[params.offset + places.start + column] = {{ "one_float(sum)" if adds_rows else "result_at(row, label)" }};
}
