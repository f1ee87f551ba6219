// Walks that share a launch but not their terms each have two entries, from `params.requests` on in `states`.
// Then `params.beam` and `params.k` are the most that any has. Otherwise `params.requests` is NONE.
const WIDTHS = 0u;  // (its beam or 0 if there is no walk, the hits that are enough)
const FILTER = 1u;  // (the tag of its eligible rows, unused)

fn request_start(walk: u32) -> u32 {
    return params.requests + 2u * walk;
}
