// Where a block's pairs go in one window of a dense or condensed matrix: see `tiles/layout.py`.
// The arithmetic wraps, which is exact for the rows that touch the window.

struct RowPlaces {
    start: u32,         // the place of column 0
    first_column: u32,
    count: u32,         // of the columns that are stored
}

fn row_places(row: u32) -> RowPlaces {
    let start = params.origin + row * params.stride - params.condensed * (row * (row - 1u) / 2u);
    let past_diagonal = i32(params.condensed) * (i32(row) + bitcast<i32>(params.diagonal));
    let first = max(max(past_diagonal, -bitcast<i32>(start)), 0);
    let end = min(i32(params.columns), bitcast<i32>(params.length - start));
    let touches = row >= params.first_row && row < params.end_row;
    return RowPlaces(start, u32(first), select(0u, u32(max(end - first, 0)), touches));
}

fn is_stored(places: RowPlaces, column: u32) -> bool {
    return column - places.first_column < places.count;
}

