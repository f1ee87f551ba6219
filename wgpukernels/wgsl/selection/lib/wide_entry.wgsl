// The entries that select.wgsl and merge.wgsl sort, for a key of two words: `x` and `y`, as in a vec2u.
// A vec3u would be padded to four words, and 1,024 of those fill the default workgroup memory.
struct Entry {
    x: u32,
    y: u32,
    index: u32,
}

const NO_ENTRY = Entry(NONE, NONE, NONE);

fn is_before(a: Entry, b: Entry) -> bool {
    return (a.x < b.x) | ((a.x == b.x) & precedes(vec2u(a.y, a.index), vec2u(b.y, b.index)));
}
