// A list of `entries` as a binary heap, with the last in order on top.

// Puts `entry` in the place of the one at `top` and sinks it. Gives the loop's turns.
fn sink(start: u32, length: u32, top: u32, entry: vec2u) -> u32 {
    var place = top;
    var turns = 1u;
    while 2u * place + 1u < length {
        let left = 2u * place + 1u;
        let right = min(left + 1u, length - 1u);
        let left_entry = entries[start + left];
        let right_entry = entries[start + right];
        let takes_right = precedes(left_entry, right_entry);
        let later = select(left_entry, right_entry, takes_right);
        if !precedes(entry, later) {
            break;
        }
        entries[start + place] = later;
        place = select(left, right, takes_right);
        turns++;
    }
    entries[start + place] = entry;
    return turns;
}
