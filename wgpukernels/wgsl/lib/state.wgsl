// A query's saved state: two header entries, then its beam. `hnsw/search.py` shares the statuses.

const DONE = 0u;
const WALKING = 1u;    // the walk used up its steps, and resumes in the next dispatch
const SCANNING = 2u;   // the scan is due, or under way
const WALKED = 3u;     // the walk ended; results.wgsl decides whether it found enough
const REFUSED_NOT_FINITE = 4u;
const REFUSED_HUGE = 5u;

const NONE = 0xffffffffu;
const HEADER = 2u;  // (status, level or scan position), (next place to expand, unused)

// A beam entry is (distance key, node << 1 | expanded). Entries sort as 64-bit integers, which puts ties
// in insertion order and cannot be upset by fast-math.
const EMPTY = vec2u(NONE, NONE);

fn state_start(query: u32) -> u32 {
    return query * (HEADER + params.beam);
}

fn key_of(distance: f32) -> u32 {
    let bits = bitcast<u32>(distance);
    return select(bits | SIGN_BIT, ~bits, bits > SIGN_BIT);
}

fn distance_of(key: u32) -> f32 {
    return bitcast<f32>(select(~key, key & ~SIGN_BIT, key >= SIGN_BIT));
}

