// A walk's saved state: a header, then its beam. `hnsw/walks.py` shares the statuses.

const DONE = 0u;
const WALKING = 1u;    // the walk used up its steps, and resumes in the next dispatch
const SHORT = 2u;      // the walk found too few, so exact search must answer
const WALKED = 3u;     // the walk ended; beam_results.wgsl decides whether it found enough
const REFUSED_NOT_FINITE = 4u;
const REFUSED_HUGE = 5u;

// The header's entries. The last two are for insertion, where a task is one new node on one layer.
const PROGRESS = 0u;  // (status, level)
const AIM = 1u;       // (next place to expand, last level)
const TASK = 2u;      // (node, the first task of its layer)
const ANCHOR = 3u;      // (the pins that its anchor has room for, the anchor's first pinned link)
const HEADER = 4u;

fn state_start(walk: u32) -> u32 {
    return walk * (HEADER + params.beam);
}

