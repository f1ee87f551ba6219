// Finding a row of a `Chunk`: see `rows.py`. The kernel binds its rows as `source`, at binding 0.

@group(0) @binding(1) var<storage, read> picks: array<u32>;

// The row's first word. A row past the end is the last one again, so that loads need no test.
fn source_start(row: u32) -> u32 {
    var number = min(row, params.rows - 1u);
    if params.picked == 1u {
        number = picks[params.picks_offset + number];
    }
    return params.source_offset + number * params.source_stride;
}

