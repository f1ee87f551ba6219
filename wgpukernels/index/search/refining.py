"""A search with `refine`: how many candidates each query takes, and the rounds that score them."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ...inputs.rows import Rows
from ...metrics.spec import MetricSpec
from ...neighbors.results import Neighbors
from ...runtime.host import Array
from ...runtime.limits import split
from ...runtime.memory.buffers import Span
from ...runtime.memory.transfer import Consumer, Downloads
from ...runtime.progress import progress_bar
from ...runtime.submit.launcher import Batch
from ..storage.stored import StoredRows
from .finer_rows import CandidateScorer
from .plan import MAX_BEAM
from .requests import Options, empty_hits

# By default a smaller k gets as many candidates as this, since an estimate's error does not shrink with k.
_LEAST_K = 10
# The most risk that a query may end with. It overstates the share of neighbours missed several times.
_TOLERATED_RISK = 0.13
_SAMPLED_ERRORS = 16
_WIDENING = 3

# Takes the numbers of some queries, a count and `progress`. Gives that many candidates for each query, as row
# numbers on the host, with their estimated distances.
Candidates = Callable[[Array, int, bool | None], Neighbors]


def _risks(hits: Array, last_estimates: Array, errors: Array) -> Array:
    """Give the mean chance that a row as near as one of a query's hits has an estimate past the last one."""
    typical = np.sqrt(np.square(errors, dtype=np.float64).mean(axis=1, keepdims=True))
    leads = (last_estimates - hits) / np.where(typical > 0, typical, 1)
    chances = (1 - np.tanh(0.85 * leads)) / 2  # close to the normal tail
    return np.asarray(np.where(typical > 0, chances, 0).mean(axis=1))


class Rounds:
    """Refines one search. With no `oversample`, a query that may have missed a hit gets a wider round.

    `totals` has the number of each query's eligible rows.
    """

    def __init__(
        self,
        batch: Batch,
        metric: MetricSpec,
        rows: StoredRows,
        queries: Rows,
        options: Options,
        totals: Array,
        candidates: Candidates,
    ) -> None:
        self._batch, self._queries, self._totals, self._candidates = batch, queries, totals, candidates
        k, self._oversample = options.k, options.oversample
        by_default = rows.codec.oversample * max(k, _LEAST_K)
        self._first_width = math.ceil(self._oversample * k) if self._oversample else by_default
        self._scorer = CandidateScorer(batch, metric, rows, k)
        self._distances, self._ids = map(np.asarray, empty_hits(queries.count, k))

    def run(self, progress: bool | None, too_wide: float = math.inf) -> tuple[Neighbors, Array]:
        """Give the hits, and the numbers of the queries that have none because they need every row."""
        chosen, width = np.arange(self._queries.count), self._first_width
        while len(chosen) and width < too_wide and width <= self._scorer.most_candidates:
            chosen = self._round(chosen, width, progress)
            if width >= MAX_BEAM:
                break
            width, progress = min(_WIDENING * width, MAX_BEAM), None if progress else progress
        return Neighbors(self._distances, self._ids), chosen

    def _round(self, chosen: Array, width: int, progress: bool | None) -> Array:
        """Answer the `chosen` queries from `width` candidates each, and give those that need more."""
        limits, most = self._batch.device.limits, self._scorer.most_queries(width)
        groups = split(range(len(chosen)), max(most, limits.chunk_words // (4 * width)))
        at_risk, downloads = np.zeros(self._queries.count, bool), Downloads(self._batch)
        gathering: list[tuple[Callable[[], Span], Consumer]] = []

        def score(keep: int) -> None:
            while len(gathering) > keep:
                launch, consume = gathering.pop(0)
                downloads.push(launch(), consume)

        # A lone group's own search has the bar, as that is where its time goes.
        outer, inner = (False, progress) if len(groups) == 1 else (progress, False)
        with progress_bar(outer, "queries", len(chosen), brief=False) as advance:
            for group in groups:
                some = chosen[group.start : group.stop]
                estimates, numbers = (
                    np.reshape(each, (-1, width)) for each in self._candidates(some, width, inner)
                )
                queries = self._queries.only(some)
                for band in queries.partition(limits).parts(most):
                    places = slice(band.start, band.stop)
                    consume = partial(self._take, some[places], estimates[places], at_risk)
                    gathering.append((self._scorer.start(queries, band, numbers[places]), consume))
                    # The host gathers this band's rows while the device scores the one before.
                    score(keep=1)
                advance(len(group))
            score(keep=0)
            downloads.finish()
        return np.flatnonzero(at_risk)

    def _take(self, chosen: Array, estimates: Array, at_risk: Array, words: Array) -> None:
        width = estimates.shape[1]
        step = max(width // _SAMPLED_ERRORS, 1)
        hits, self._ids[chosen], sampled = self._scorer.read(words, len(chosen), step)
        self._distances[chosen] = hits
        if not self._oversample:
            # A query with no more rows than this has had them all.
            more = self._totals[chosen] > width
            chosen, hits, estimates = chosen[more], hits[more], estimates[more]
            errors = sampled[more] - estimates[:, ::step]
            # Candidates with equal errors are copies of one row. Reading every row would find no better.
            may_widen = width < MAX_BEAM or np.ptp(errors, axis=1) > 0
            at_risk[chosen] = may_widen & (_risks(hits, estimates[:, -1:], errors) > _TOLERATED_RISK)
