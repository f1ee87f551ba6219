// The streaming loop's rows, where tiles/pack.wgsl has prepared them and found their stats.

var<storage, read> source_stats: array<u32>;

fn begin_rows(retrying: bool) {}

fn read_quad(row: u32, quad: u32, retrying: bool) -> vec4u {
    return source_quad(starts[row], quad);
}

fn scan(bits: vec4u, retrying: bool) {}

fn share_scan(retrying: bool) {}

fn scanned(slot: u32, sum: f32, retrying: bool) -> Scanned {
    return Scanned(sum, source_stats[min(row_at(slot), params.rows - 1u)], false);
}

