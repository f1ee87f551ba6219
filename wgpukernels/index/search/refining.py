"""A search with `refine`: how many candidates each query takes, and the rounds that score them."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ...inputs.arrays import AnyArray
from ...inputs.rows import Rows
from ...metrics.spec import MetricSpec
from ...neighbors.exact import NotFiniteError
from ...neighbors.nearest import nearest
from ...neighbors.results import Neighbors
from ...runtime.host import Array
from ...runtime.limits import split
from ...runtime.memory.buffers import Span
from ...runtime.memory.transfer import Consumer, Downloads
from ...runtime.progress import progress_bar
from ...runtime.submit.launcher import Batch
from ..storage.stored import StoredRows
from .eligible import Eligible
from .finer_rows import DAMAGED, CandidateScorer, FinerRows
from .requests import empty_hits, shaped_like

# By default a smaller k gets as many candidates as this, since an estimate's error does not shrink with k.
_LEAST_K = 10
# The most risk that a query may end with. It overstates the share of neighbours missed several times.
_TOLERATED_RISK = 0.13
_SAMPLED_ERRORS = 16
_WIDENING = 3
_MOST_WIDENED = 1024  # a graph's widest beam
# Queries that find their candidates together. With fewer, packing a flat index's rows for each group shows.
_GROUP_QUERIES = 1024


class Task(NamedTuple):
    given: AnyArray  # the queries
    k: int
    oversample: float | None
    progress: bool | None
    exact_rows: Callable[[AnyArray], Rows]  # of some queries, for the finer copy
    # Takes the numbers of some queries, those queries, a count and `progress`. Gives that many candidates for
    # each, by row number and on the host.
    candidates: Callable[[Array, AnyArray, int, bool | None], Neighbors]
    totals: Array  # of each query's eligible rows


def _risks(hits: Array, last_estimates: Array, errors: Array) -> Array:
    """Give the mean chance that a row as near as one of a query's hits has an estimate past the last one."""
    typical = np.sqrt(np.square(errors, dtype=np.float64).mean(axis=1, keepdims=True))
    leads = (last_estimates - hits) / np.where(typical > 0, typical, 1)
    chances = (1 - np.tanh(0.85 * leads)) / 2  # close to the normal tail
    return np.asarray(np.where(typical > 0, chances, 0).mean(axis=1))


class Refinement:
    """One search. With no `oversample`, a query at risk gets more candidates, and at last all rows."""

    def __init__(self, metric: MetricSpec, rows: StoredRows, task: Task) -> None:
        self._metric, self._rows, self._task = metric, rows, task
        self._batch = Batch(rows.storage.device)
        self._scorer = CandidateScorer(self._batch, metric, rows, task.k)
        self._count = len(task.totals)
        self._distances, self._ids = map(np.asarray, empty_hits(self._count, task.k))

    def run(self, eligible: Eligible) -> Neighbors:
        """Answer queries that all have these eligible rows."""
        given, progress = self._task.given, self._task.progress
        found, chosen = self.rounds(eligible.total)
        if len(chosen):
            # After a round few are left, so they get a bar only if they take long.
            progress = None if progress and len(chosen) < self._count else progress
            self._distances[chosen], self._ids[chosen] = self._scanned(chosen, eligible, progress)
        return shaped_like(self._batch.device, given, found)

    def rounds(self, too_wide: float = math.inf) -> tuple[Neighbors, Array]:
        """Give the hits, and the numbers of the queries that have none because they need every row."""
        _, k, oversample, progress, *_ = self._task
        width = math.ceil(oversample * k) if oversample else self._rows.codec.oversample * max(k, _LEAST_K)
        chosen = np.arange(self._count)
        while len(chosen) and width < too_wide and width <= self._scorer.most_candidates:
            chosen = self._round(chosen, width, progress)
            if width >= _MOST_WIDENED:
                break
            width, progress = min(_WIDENING * width, _MOST_WIDENED), None if progress else progress
        return Neighbors(self._distances, self._ids), chosen

    def _queries(self, chosen: Array) -> AnyArray:
        return self._task.given if len(chosen) == self._count else self._task.given[chosen]

    def _round(self, chosen: Array, width: int, progress: bool | None) -> Array:
        """Answer the `chosen` queries from `width` candidates each, and give those that need more."""
        task, limits, most = self._task, self._batch.device.limits, self._scorer.most_queries(width)
        groups = split(range(len(chosen)), max(most, min(_GROUP_QUERIES, limits.chunk_words // (4 * width))))
        at_risk, downloads = np.zeros(self._count, bool), Downloads(self._batch)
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
                given = self._queries(some)
                estimates, numbers = (
                    np.reshape(each, (-1, width)) for each in task.candidates(some, given, width, inner)
                )
                queries = task.exact_rows(given)
                for band in queries.partition(limits).parts(most):
                    places = slice(band.start, band.stop)
                    consume = partial(self._take, some[places], estimates[places], at_risk)
                    gathering.append((self._scorer.start(queries, band, numbers[places]), consume))
                    # The host gathers that one's rows while the device finds the next candidates.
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
        if not self._task.oversample:
            # A query with no more rows than this has had them all.
            more = self._task.totals[chosen] > width
            chosen, hits, estimates = chosen[more], hits[more], estimates[more]
            errors = sampled[more] - estimates[:, ::step]
            # Equal errors come from copies of one row. So many would make each query near it read every row.
            may_widen = width < _MOST_WIDENED or np.ptp(errors, axis=1) > 0
            at_risk[chosen] = may_widen & (_risks(hits, estimates[:, -1:], errors) > _TOLERATED_RISK)

    def _scanned(self, chosen: Array, eligible: Eligible, progress: bool | None) -> Neighbors:
        """Search every eligible row of the finer copy."""
        task, rows = self._task, FinerRows(self._rows, *eligible.numbers_and_ids())
        queries = task.exact_rows(self._queries(chosen))
        try:
            return nearest(
                self._batch, self._metric, queries, rows, task.k, resident=False, progress=progress
            )
        except NotFiniteError:
            raise ValueError(DAMAGED) from None
