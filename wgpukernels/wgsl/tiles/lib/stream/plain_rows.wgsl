// The streaming loop's rows, taken as they are. The first attempt finds their range as it reads them.

const PEAKS = ROW_PLANES;
const LEASTS = ROW_PLANES + 1u;

var<private> largest: vec4u;
var<private> negated_least: vec4u;

fn begin_rows(retrying: bool) {
    largest = vec4u();
    negated_least = vec4u();
}

fn read_quad(row: u32, quad: u32, retrying: bool) -> vec4u {
    return source_quad(starts[row], quad);
}

fn read_split(row: u32, quad: u32) -> array<vec4u, 4> {
    let values = source_split_quad(starts[row], quad);
    let high = bitcast<vec4u>(values.high);
    let middle = bitcast<vec4u>(values.middle);
    let low = bitcast<vec4u>(values.low);
    return array(
        vec4u(high.x, middle.x, low.x, 0u),
        vec4u(high.y, middle.y, low.y, 0u),
        vec4u(high.z, middle.z, low.z, 0u),
        vec4u(high.w, middle.w, low.w, 0u),
    );
}

fn scan(bits: vec4u, retrying: bool) {
    let sizes = bits & vec4u(~SIGN_BIT);
    largest = max(largest, sizes);
    // Only a rescue asks about tiny values.
    if HAS_RESCUE {
        negated_least = max(negated_least, vec4u() - sizes);
    }
}

fn share_scan(retrying: bool) {
    if !retrying {
        share(PEAKS, largest);
        share(LEASTS, negated_least);
    }
}

fn scanned(slot: u32, sum: f32, retrying: bool) -> Scanned {
    return Scanned(sum, range_flags(team_max(PEAKS, slot), team_max(LEASTS, slot)), false);
}

