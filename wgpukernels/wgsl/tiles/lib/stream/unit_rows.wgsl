// The streaming loop's rows, for a product of unit rows. Their norms are found as they are read, and divided out
// of the sum. A second attempt first brings each row near 1, by the peak that the first one found.

const PEAKS = ROW_PLANES;
const SQUARES = ROW_PLANES + 1u;

var<private> largest: vec4u;
var<private> squares: vec4f;

fn begin_rows(retrying: bool) {
    largest = vec4u();
    if retrying {
        largest = own_maxima(PEAKS);
    }
    squares = vec4f();
}

fn read_quad(row: u32, quad: u32, retrying: bool) -> vec4u {
    let bits = source_quad(starts[row], quad, scales[row]);
    if retrying {
        return bitcast<vec4u>(rescale(bits, largest[row]));
    }
    return bits;
}

fn scan(bits: vec4u, retrying: bool) {
    if !retrying {
        largest = max(largest, bits & vec4u(~SIGN_BIT));
    }
    squares = fma(bitcast<vec4f>(bits), bitcast<vec4f>(bits), squares);
}

fn share_scan(retrying: bool) {
    if !retrying {
        share(PEAKS, largest);
    }
    share(SQUARES, bitcast<vec4u>(squares));
}

fn scanned(slot: u32, sum: f32) -> Scanned {
    let peak = team_max(PEAKS, slot);
    let directed = peak - 1u < INF_BITS - 1u;
    return Scanned(
        select(0.0, sum * inverseSqrt(team_sum(SQUARES, slot)), directed),
        range_flags(peak, 0u) | select(NO_DIRECTION, 0u, directed),
        directed && abs(exponent(bitcast<f32>(peak))) > 30,
    );
}

