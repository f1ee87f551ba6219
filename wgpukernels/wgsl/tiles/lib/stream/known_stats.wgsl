// Reading rows for the streaming loop, where their stats are at hand and so nothing is scanned.

fn begin_rows(retrying: bool) {}

fn read_quad(row: u32, quad: u32, retrying: bool) -> vec4u {
    return source_quad(starts[row], quad);
}

fn scan(bits: vec4u, retrying: bool) {}

fn share_scan(retrying: bool) {}
