// A query's saved state: two header entries, then its beam. `hnsw/search.py` shares the statuses.

const DONE = 0u;
const WALKING = 1u;    // the walk used up its steps, and resumes in the next dispatch
const SHORT = 2u;      // the walk found too few, so exact search must answer
const WALKED = 3u;     // the walk ended; results.wgsl decides whether it found enough
const REFUSED_NOT_FINITE = 4u;
const REFUSED_HUGE = 5u;

// A beam entry is (distance key, node << 1 | expanded).
const HEADER = 2u;  // (status, level), (next place to expand, unused)

fn state_start(query: u32) -> u32 {
    return query * (HEADER + params.beam);
}

