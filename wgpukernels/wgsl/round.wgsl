// Rounds rows to signed bytes, four to a word, for sieve.wgsl. If `unit`, they stand for rows of norm 1.
//
// A workgroup takes 32 rows, with 1 KiB of workgroup memory. It sweeps them for their peaks, and again to write.
{% include "lib/params.wgsl" %}
{% include "lib/float.wgsl" %}
{% include "lib/notes.wgsl" %}
{% include "lib/rounded.wgsl" %}
{% include "lib/row_team.wgsl" %}
@group(0) @binding(3) var<storage, read_write> packed: array<u32>;
@group(0) @binding(4) var<storage, read_write> notes: array<Rounded>;
@group(0) @binding(5) var<uniform> params: Params;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) index: u32) {
    let group = group_number(id);
    if group >= params.groups {
        return;
    }
    let seat = take_seat(group, index);
    var largest = vec4u();
    for (var k = seat.lane; k < params.dim; k += 4u * LANES) {
        largest = max(largest, load(k) & vec4u(~SIGN_BIT));
    }
    // A floor keeps the step, and products of two steps, clear of underflow.
    let peak = max(row_max(largest), {{ "1u" if unit else "TINY_BITS" }});
    let top = rescale(vec4u(peak), peak).x;

    var squares = vec4f();
    var byte_squares = vec4f();
    var error_squares = vec4f();
    for (var word = seat.lane; word < params.depth; word += LANES) {
        let steps = rescale(load(4u * (word - seat.lane) + seat.lane), peak) * (127.0 / top);
        let bytes = clamp(round(steps), vec4f(-127.0), vec4f(127.0));
        squares = fma(steps, steps, squares);
        byte_squares = fma(bytes, bytes, byte_squares);
        error_squares = fma(steps - bytes, steps - bytes, error_squares);
        if seat.is_written {
            let low = bitcast<vec4u>(vec4i(bytes)) & vec4u(255u);
            packed[seat.first_word + word * params.panel] = low.x | (low.y << 8u) | (low.z << 16u) | (low.w << 24u);
        }
    }
    let norm = sqrt(row_sum(squares));
    let byte_square = row_sum(byte_squares);
    let error = sqrt(row_sum(error_squares)) * (1.0 + params.slack) + (norm + 1.0) * params.slack;
{% if unit %}
    let step = select(0.0, 1.0 / norm, norm > 0.0);
    let flags = range_note(peak, 0u) & NOT_FINITE;
{% else %}
    let step = from_bits(peak) / 127.0;
    let flags = range_note(peak, 0u);
{% endif %}
    if seat.is_written && seat.lane == 0u {
        notes[seat.row] = Rounded(step, byte_square * step * step, error * step, flags);
    }
}
