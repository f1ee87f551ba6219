// The streaming loop's rows, at norm 1. The first attempt finds their norms as it reads them, and divides those out
// of a sum of products. A second attempt scales each row first, with the peak that the first one found.

const PEAKS = ROW_PLANES;
const SQUARES = ROW_PLANES + 1u;

var<private> largest: vec4u;
var<private> squares: vec4f;
var<private> inverse_norms: vec4f;

fn near_one(row: u32, quad: u32) -> vec4f {
    return rescale(source_quad(starts[row], quad), largest[row]);
}

fn find_inverse_norms() {
    for (var quad = thread % TEAM; quad < params.quads; quad += TEAM) {
        let rows = array(near_one(0u, quad), near_one(1u, quad), near_one(2u, quad), near_one(3u, quad));
        squares += vec4f(dot(rows[0], rows[0]), dot(rows[1], rows[1]), dot(rows[2], rows[2]), dot(rows[3], rows[3]));
    }
    share(SQUARES, bitcast<vec4u>(squares));
    workgroupBarrier();
    let slots = own_slots();
    let sums = vec4f(team_sum(SQUARES, slots.x), team_sum(SQUARES, slots.y), team_sum(SQUARES, slots.z), team_sum(SQUARES, slots.w));
    inverse_norms = select(vec4f(), inverseSqrt(sums), sums > vec4f());
}

fn begin_rows(retrying: bool) {
    largest = vec4u();
    squares = vec4f();
    if retrying {
        largest = own_maxima(PEAKS);
        find_inverse_norms();
    }
}

fn read_quad(row: u32, quad: u32, retrying: bool) -> vec4u {
    if retrying {
        return bitcast<vec4u>(near_one(row, quad) * inverse_norms[row]);
    }
    return source_quad(starts[row], quad);
}

fn scan(bits: vec4u, retrying: bool) {
    if !retrying {
        largest = max(largest, bits & vec4u(~SIGN_BIT));
        squares = fma(bitcast<vec4f>(bits), bitcast<vec4f>(bits), squares);
    }
}

fn share_scan(retrying: bool) {
    if !retrying {
        share(PEAKS, largest);
        share(SQUARES, bitcast<vec4u>(squares));
    }
}

fn scanned(slot: u32, sum: f32, retrying: bool) -> Scanned {
    let peak = team_max(PEAKS, slot);
    let directed = peak - 1u < INF_BITS - 1u;
    return Scanned(
        select(0.0, select(sum * inverseSqrt(team_sum(SQUARES, slot)), sum, retrying), directed),
        range_flags(peak, 0u) | select(NO_DIRECTION, 0u, directed),
        directed && abs(exponent(bitcast<f32>(peak))) > 30,
    );
}

