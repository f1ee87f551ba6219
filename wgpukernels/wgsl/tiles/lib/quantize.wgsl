// Rounding a row to int8, four values to a word, for a prefilter. The form defines `unquantized(first)`, the bits
// of one step.
{% include "lib/quantized.wgsl" %}

// Lengths in units of one int8 step.
struct Rounding {
    norm: f32,
    code_square: f32,
    error: f32,
}

// Writes the codes, with 127 for the magnitude whose bits are `peak`.
fn quantize(peak: u32) -> Rounding {
    let top = rescale(vec4u(peak), peak).x;
    var squares = vec4f();
    var code_squares = vec4f();
    var error_squares = vec4f();
    for (var word = lane; writes_at(word); word += LANES) {
        let steps = rescale(unquantized(4u * (word - lane) + lane), peak) * (127.0 / top);
        let codes = clamp(round(steps), vec4f(-127.0), vec4f(127.0));
        squares = fma(steps, steps, squares);
        code_squares = fma(codes, codes, code_squares);
        error_squares = fma(steps - codes, steps - codes, error_squares);
        let low = bitcast<vec4u>(vec4i(codes)) & vec4u(255u);
        write_word(word, low.x | (low.y << 8u) | (low.z << 16u) | (low.w << 24u));
    }
    let norm = sqrt(row_sum(squares));
    let code_square = row_sum(code_squares);
    return Rounding(norm, code_square, sqrt(row_sum(error_squares)) * (1.0 + params.slack) + (norm + 1.0) * params.slack);
}

fn with_step(rounding: Rounding, step: f32, flags: u32) -> Quantized {
    return Quantized(step, rounding.code_square * step * step, rounding.error * step, flags);
}

