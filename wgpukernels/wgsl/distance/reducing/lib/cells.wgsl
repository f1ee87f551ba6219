// The table that arrange.wgsl writes, for the `Tracks` of distance/reducing/tracks.py. It has three parts:
//   each slot's column
//   each slot's value of `v`, if the call has values
//   two words for each cell: the number of its columns, with a flag if it ends a segment, and that segment

const ENDS_SEGMENT = 0x80000000u;

// Where the words are for the cell whose first slot is this one. Cells interleave, as a `Grouping`'s groups do.
fn cell_words(first_slot: u32, size: u32, spacing: u32) -> u32 {
    return params.cells_offset + 2u * (first_slot / (size * spacing) * spacing + first_slot % spacing);
}
