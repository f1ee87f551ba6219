// The state of k-means++. A row's potential is its weight times its square distance from the nearest seed.

const MOST_TRIALS = 16u;
const SEGMENT_ROWS = 512u;

struct Seeding {
    round: u32,                          // the first has no candidates, and the second gives seed 0
    best: u32,                           // the trial whose candidate became the last seed
    segments: array<u32, MOST_TRIALS>,   // from which each trial draws its next candidate
}
