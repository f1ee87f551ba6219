// A rotated row quantized as lib/encodings/codes.wgsl reads it, or a quantized row's codes as whole bytes.
// The stats are its trailer: see metrics/lib/estimates.wgsl. In a panel of one row, the trailer also follows the codes.

const CODE_BITS = 32u / FORM_PER_WORD;
const PLANES = FORM_PER_WORD / 4u;
// The distance between 16 levels that suits normal values best, in standard deviations. One bit is only a sign.
const LEVEL_SPACING = 0.3352;

fn near_one(quad: u32, peak: u32) -> vec4f {
    return rescale(source_values(row_start, 4u * quad + vec4u(0u, 1u, 2u, 3u)), peak);
}

// Gives the trailer's two steps.
fn quantize(words: u32) -> vec2f {
    let peak = row_peak();
    var squares = vec4f();
    for (var quad = lane; quad < words * PLANES; quad += LANES) {
        squares = fma(near_one(quad, peak), near_one(quad, peak), squares);
    }
    let square = max(row_sum(squares), UNDERFLOW);
    let by_peak = 127.0 / max(rescale(vec4u(peak), peak).x, UNDERFLOW);
    let gain = select(16.0 / LEVEL_SPACING * sqrt(f32(params.dim) / square), by_peak, CODE_BITS == 8u);

    const WIDTH = f32(256u >> CODE_BITS);
    var products = vec4f();
    var code_squares = vec4f();
    for (var word = lane; word < words && is_written; word += LANES) {
        var codes = 0u;
        for (var plane = 0u; plane < PLANES; plane++) {
            let values = near_one(word * PLANES + plane, peak);
            let bytes = clamp(values * gain + select(0.0, 0.5, CODE_BITS == 8u), vec4f(-127.0), vec4f(127.0));
            let levels = floor(bytes / WIDTH);
            let decoded = levels * WIDTH + floor(WIDTH / 2.0);
            products = fma(values, decoded, products);
            code_squares = fma(decoded, decoded, code_squares);
            let low = bitcast<vec4u>(vec4i(levels)) & vec4u((1u << CODE_BITS) - 1u);
            codes |= (low.x | (low.y << 8u) | (low.z << 16u) | (low.w << 24u)) << (8u - CODE_BITS * (plane + 1u));
        }
        write_word(word, codes);
    }
    let product = row_sum(products);
    let steps = vec2f(product / max(row_sum(code_squares), 1.0), square / max(product, UNDERFLOW));
    let power = max(exponent(from_bits(peak)), -126);
    return select(vec2f(), vec2f(times_pow2(steps.x, power), times_pow2(steps.y, power)), product > 0.0);
}

fn pack_row() -> Stats {
    let words = params.dim / FORM_PER_WORD;
    var trailer = source_trailer(row_start);
    if PER_WORD == 1u {
        // A query is only ever a left operand, and needs the step that leaves its products unbiased.
        let steps = bitcast<vec2u>(quantize(words));
        trailer.x = (select(steps.x, steps.y, params.side == 0u) & ~FLAGS) | (trailer.x & FLAGS);
        trailer.y = select(steps.y, (steps.y & ~AXIS_BITS) | (trailer.y & AXIS_BITS), TRAILER_WORDS > 4u);
    } else {
        for (var word = lane; word < words && is_written; word += LANES) {
            write_word(word, source_bytes(row_start, word));
        }
    }
    for (var word = words + lane; writes_at(word); word += LANES) {
        let place = (word - words) % TRAILER_WORDS;
        let unchanged = source_word(row_start + params.dim / PER_WORD + place);
        write_word(word, select(0u, select(unchanged, select(trailer.x, trailer.y, place == 1u), place < 2u), params.panel == 1u));
    }
    return trailer;
}
