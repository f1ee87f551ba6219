"""Measuring a graph's recall against exact search, to find the narrowest beam that is good enough."""

from bisect import bisect_left

import numpy as np
from numpy.typing import ArrayLike

from ..index.search.plan import EXACT_EF
from ..index.search.searcher import Searcher
from ..inputs.scalars import positive_int, real_number, unwrapped
from ..neighbors.results import Neighbors
from ..runtime.progress import staged_progress

# A walk and an exact search add in different orders, so one distance can differ by this share between them.
_ROUNDING = 1e-6
_USUAL_TRIALS = 8


def least_ef(searcher: Searcher, q: ArrayLike, k: int, recall: float, progress: bool | None) -> int:
    """Double the beam until it reaches `recall` on these queries, and then bisect."""
    queries, k = np.atleast_2d(searcher.contents.checked("q", q)), positive_int("k", k)
    if not (0 < real_number("recall", recall) <= 1 and (wanted := float(unwrapped("recall", recall))) <= 1):
        raise ValueError(f"recall must be above 0 and at most 1, got {recall}")
    if not len(queries):
        raise ValueError("q has no rows, so there is no recall to measure")
    # Cosine distances round as 1 does, however small they are.
    floor = float(searcher.contents.named_metric.by_direction)

    def search(ef: int) -> Neighbors:
        return searcher.search(queries, k, ef, None, None, None, None)

    def reaches(ef: int) -> bool:
        return _recall(search(ef), truth, floor) >= wanted

    with staged_progress(progress, "ef") as stages:
        with stages.nested(0.5):
            truth = search(EXACT_EF)
        with stages.nested(0.5, _USUAL_TRIALS):
            low = high = k
            while high < EXACT_EF and not reaches(high):
                low, high = high + 1, min(2 * high, EXACT_EF)
            return bisect_left(range(high), True, low, key=reaches)


def _recall(found: Neighbors, truth: Neighbors, floor: float) -> float:
    """Give the share of hits that are true ones, or that tie with the farthest true one, as its copies do."""
    (distances, ids), (true_distances, true_ids) = map(np.asarray, found), map(np.asarray, truth)
    both = np.sort(np.hstack([ids, true_ids]))
    shared = np.count_nonzero((both[:, 1:] == both[:, :-1]) & (both[:, 1:] >= 0), axis=1)
    farthest = true_distances[:, -1:]
    as_near = np.count_nonzero(distances <= farthest + _ROUNDING * np.maximum(abs(farthest), floor), axis=1)
    return float(np.maximum(shared, as_near).sum() / ids.size)
