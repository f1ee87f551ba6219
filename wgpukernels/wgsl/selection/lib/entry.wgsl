// The entries that select.wgsl and merge.wgsl sort, for a key of one word.
alias Entry = vec2u;

const NO_ENTRY = EMPTY;

fn is_before(a: Entry, b: Entry) -> bool {
    return precedes(a, b);
}
