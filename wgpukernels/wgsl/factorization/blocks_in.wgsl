// Copies rows into a block of a matrix, scaled, as they are and transposed.
// A workgroup takes 32 x 32 values, through 4 KiB of workgroup memory so that both copies are coalesced.
{% include "lib/float.wgsl" %}
var<storage, read> source: array<f32>;
var<storage, read_write> row_major: array<f32>;
var<storage, read_write> transposed: array<f32>;

// The spare column spreads a column's values over the memory banks.
var<workgroup> tile: array<f32, 32 * 33>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let top = group_number(id) / params.across * 32u;
    let left = group_number(id) % params.across * 32u;
    let lane = thread % 32u;
    for (var line = thread / 32u; line < 32u; line += 8u) {
        if top + line < params.rows && left + lane < params.columns {
            let given = source[params.source_offset + (top + line) * params.source_stride + left + lane];
            let value = times_pow2(given, bitcast<i32>(params.power));
            row_major[(params.first_row + top + line) * params.row_major_stride + left + lane] = value;
            tile[line * 33u + lane] = value;
        }
    }
    workgroupBarrier();
    for (var line = thread / 32u; line < 32u; line += 8u) {
        if top + lane < params.rows && left + line < params.columns {
            transposed[(left + line) * params.transposed_stride + params.first_row + top + lane] = tile[lane * 33u + line];
        }
    }
}
