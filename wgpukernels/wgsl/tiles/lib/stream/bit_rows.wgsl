// The streaming loop's rows, as bits that the host has packed. It counts those that are set as it reads them.

const COUNTS = ROW_PLANES;

var<private> set_bits: vec4u;

fn begin_rows(retrying: bool) {
    set_bits = vec4u();
}

fn read_quad(row: u32, quad: u32, retrying: bool) -> vec4u {
    return source_load(starts[row], quad);
}

fn scan(bits: vec4u, retrying: bool) {
    set_bits += countOneBits(bits);
}

fn share_scan(retrying: bool) {
    share(COUNTS, bitcast<vec4u>(vec4f(set_bits)));
}

fn scanned(slot: u32, sum: f32, retrying: bool) -> Scanned {
    return Scanned(sum, u32(team_sum(COUNTS, slot)) << 8u, false);
}
