// Where a block's pairs go in one window of a dense or condensed matrix: see `distance/layout.py`.
// Places wrap around, so one that lies before the window is as far out of range as one after it.

struct RowPlaces {
    start: u32,         // the place of column 0
    first_column: u32,  // columns before this are not stored
}

fn row_places(row: u32) -> RowPlaces {
    let start = params.origin + row * params.stride - params.condensed * (row * (row - 1u) / 2u);
    let first_column = params.condensed * u32(max(i32(row) + bitcast<i32>(params.diagonal), 0));
    let stored = row >= params.first_row && row < params.end_row;
    return RowPlaces(start, select(0xffffffffu, first_column, stored));
}

fn is_stored(places: RowPlaces, column: u32) -> bool {
    return column >= places.first_column && column < params.columns && places.start + column < params.length;
}

