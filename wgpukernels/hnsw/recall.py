"""Measuring a graph's recall against exact search, to find the narrowest beam that is good enough."""

from bisect import bisect_left

import numpy as np
from numpy.typing import ArrayLike

from ..index.search.plan import EXACT_EF
from ..index.search.searcher import Searcher
from ..inputs.scalars import positive_int, real_number, unwrapped
from ..runtime.host import Array
from ..runtime.progress import staged_progress

_USUAL_TRIALS = 8  # about how many beams are tried, which sets the pace of the progress bar


def least_ef(searcher: Searcher, q: ArrayLike, k: int, recall: float, progress: bool | None) -> int:
    """Double the beam until it reaches `recall` on these queries, and then bisect."""
    queries, k = np.atleast_2d(searcher.contents.checked("q", q)), positive_int("k", k)
    # `real_number` checks the type, but rounds to float32, which could ask for one more hit than was meant.
    if not (0 < real_number("recall", recall) <= 1 and (wanted := float(unwrapped("recall", recall))) <= 1):
        raise ValueError(f"recall must be above 0 and at most 1, got {recall}")
    if not len(queries):
        raise ValueError("q has no rows, so there is no recall to measure")

    def search(asked: Array, k: int, ef: int, allow: Array | None = None) -> tuple[Array, Array]:
        distances, ids = searcher.search(asked, k, ef, allow, None, None, None)
        return np.asarray(distances), np.asarray(ids)

    def reaches(ef: int) -> bool:
        ids = search(queries, k, ef)[1]
        hits = _shared_counts(ids, true_ids[:, :k])
        # Where the farthest true hit has ties, as copies are, any of those will do. A walk rounds its
        # distances in another way, so the exact search measures these hits again.
        if len(doubtful := np.flatnonzero(has_ties & (hits < k))):
            measured = search(queries[doubtful], k, EXACT_EF, ids[doubtful])[0]
            hits[doubtful] = np.count_nonzero(measured <= farthest[doubtful, None], axis=1)
        return bool(hits.sum() / ids.size >= wanted)

    with staged_progress(progress, "ef") as stages:
        with stages.nested(0.5):
            true_distances, true_ids = search(queries, k + 1, EXACT_EF)
        farthest = true_distances[:, k - 1]
        has_ties = true_distances[:, k] == farthest  # also if there are under k rows, and both are inf
        with stages.nested(0.5, _USUAL_TRIALS):
            low = high = k
            while high < EXACT_EF and not reaches(high):
                low, high = high + 1, min(2 * high, EXACT_EF)
            return bisect_left(range(high), True, low, key=reaches)


def _shared_counts(ids: Array, true_ids: Array) -> Array:
    """Count the ids that each query has in both lists."""
    both = np.sort(np.hstack([ids, true_ids]))
    return np.asarray(np.count_nonzero((both[:, 1:] == both[:, :-1]) & (both[:, 1:] >= 0), axis=1))
