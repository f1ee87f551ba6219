// The streaming loop's rows, as a quantized index holds them. A row's stats are its trailer.

fn begin_rows(retrying: bool) {}

fn read_quad(row: u32, quad: u32, retrying: bool) -> vec4u {
    return source_quad(starts[row], quad);
}

fn scan(bits: vec4u, retrying: bool) {}

fn share_scan(retrying: bool) {}

fn scanned(slot: u32, sum: f32, retrying: bool) -> Scanned {
    return Scanned(sum, source_trailer(source_start(row_at(slot))), false);
}
