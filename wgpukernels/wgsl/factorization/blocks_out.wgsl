// Copies rows of a block, scaled, into a window of a dense matrix.
// A thread takes one value, with no workgroup memory.
{% include "lib/float.wgsl" %}
{% include "lib/placement.wgsl" %}
var<storage, read> source: array<f32>;
var<storage, read_write> output: array<f32>;

const THREADS = {{ threads }}u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let number = group_number(id) * THREADS + thread;
    let row = params.first_row + number / params.columns;
    let column = number % params.columns;
    let places = row_places(row);
    if is_stored(places, column) {
        let value = source[params.source_offset + row * params.source_stride + column];
        output[params.offset + places.start + column] = times_pow2(value, bitcast<i32>(params.power));
    }
}
