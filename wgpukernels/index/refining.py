"""A search with `refine`: how many candidates each query takes, and the rounds that score them."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..inputs.arrays import AnyArray
from ..inputs.rows import Rows
from ..metrics.spec import MetricSpec
from ..neighbors.exact import NotFiniteError
from ..neighbors.nearest import SIZE_ADVICE, nearest
from ..neighbors.results import Neighbors
from ..runtime.array import DeviceArray, copy_on_device
from ..runtime.buffers import Span
from ..runtime.host import Array, empty_on_host
from ..runtime.launcher import Batch
from ..runtime.limits import split
from ..runtime.progress import progress_bar
from ..runtime.storage import Storage
from ..runtime.transfer import Consumer, Downloads
from .filters import Eligible
from .finer_rows import DAMAGED, CandidateScorer, FinerRows
from .stored import StoredRows

# By default a smaller k gets as many candidates as this, since an estimate's error does not shrink with k.
_LEAST_K = 10
# The most risk that a query may end with. It overstates the share of neighbours missed several times.
_TOLERATED_RISK = 0.13
_SAMPLED_ERRORS = 16
_WIDENING = 3
_MOST_WIDENED = 1024  # a graph's widest beam
# Queries that find their candidates together. With fewer, packing a flat index's rows for each group shows.
_GROUP_QUERIES = 1024


class Request(NamedTuple):
    given: AnyArray  # the queries
    k: int
    oversample: float | None
    progress: bool | None
    exact_rows: Callable[[AnyArray], Rows]  # of some queries, for the finer copy
    # Gives this many for some queries, by row number and on the host. It also takes `progress`.
    candidates: Callable[[AnyArray, int, bool | None], Neighbors]


def _risks(hits: Array, last_estimates: Array, errors: Array) -> Array:
    """Give the mean chance that a row as near as one of a query's hits has an estimate past the last one."""
    typical = np.sqrt(np.square(errors, dtype=np.float64).mean(axis=1, keepdims=True))
    leads = (last_estimates - hits) / np.where(typical > 0, typical, 1)
    chances = (1 - np.tanh(0.85 * leads)) / 2  # close to the normal tail
    return np.asarray(np.where(typical > 0, chances, 0).mean(axis=1))


class Refinement:
    """One search. With no `oversample`, a query at risk gets more candidates, and at last all rows."""

    def __init__(self, metric: MetricSpec, rows: StoredRows, eligible: Eligible, request: Request) -> None:
        self._metric, self._rows, self._eligible, self._request = metric, rows, eligible, request
        self._batch = Batch(rows.storage.device)
        self._scorer = CandidateScorer(self._batch, metric, rows, request.k)
        self._count = math.prod(request.given.shape[:-1])
        self._distances, self._ids = (
            empty_on_host((self._count, request.k), dtype, SIZE_ADVICE) for dtype in (np.float32, np.int64)
        )

    def run(self) -> Neighbors:
        given, k, oversample, progress, *_ = self._request
        width = math.ceil(oversample * k) if oversample else self._rows.codec.oversample * max(k, _LEAST_K)
        chosen, total = np.arange(self._count), self._eligible.total
        while len(chosen) and width < total and width <= self._scorer.most_candidates:
            chosen = self._round(chosen, width, progress)
            width = min(_WIDENING * width, _MOST_WIDENED) if width < _MOST_WIDENED else total
            # Few are left, so they get a bar only if they take long.
            progress = None if progress else progress
        if len(chosen):
            self._distances[chosen], self._ids[chosen] = self._scanned(chosen, progress)
        found = [each.reshape(*given.shape[:-1], k) for each in (self._distances, self._ids)]
        if isinstance(given, DeviceArray):
            return Neighbors(*(copy_on_device(self._batch.device, each) for each in found))
        return Neighbors(*found)

    def _queries(self, chosen: Array) -> AnyArray:
        return self._request.given if len(chosen) == self._count else self._request.given[chosen]

    def _round(self, chosen: Array, width: int, progress: bool | None) -> Array:
        """Answer the `chosen` queries from `width` candidates each, and give those that need more."""
        request, limits, most = self._request, self._batch.device.limits, self._scorer.most_queries(width)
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
                    np.reshape(each, (-1, width)) for each in request.candidates(given, width, inner)
                )
                queries = request.exact_rows(given)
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
        if not self._request.oversample:
            errors = sampled - estimates[:, ::step]
            # Equal errors come from copies of one row. So many would make each query near it read every row.
            may_widen = width < _MOST_WIDENED or np.ptp(errors, axis=1) > 0
            at_risk[chosen] = may_widen & (_risks(hits, estimates[:, -1:], errors) > _TOLERATED_RISK)

    def _scanned(self, chosen: Array, progress: bool | None) -> Neighbors:
        """Search every eligible row of the finer copy."""
        assert self._rows.finer
        request, (numbers, ids) = self._request, self._eligible.numbers_and_ids()
        rows = FinerRows(self._rows.finer, numbers, Storage.of(self._batch.device, ids))
        queries = request.exact_rows(self._queries(chosen))
        try:
            return nearest(
                self._batch, self._metric, queries, rows, request.k, resident=False, progress=progress
            )
        except NotFiniteError:
            raise ValueError(DAMAGED) from None
