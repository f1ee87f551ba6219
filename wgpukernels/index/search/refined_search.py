"""`refine`: a wrapper that asks a runner for candidates, and scores them again from the finer copy."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ...inputs.rows import Rows
from ...metrics.spec import MetricSpec
from ...neighbors.nearest import nearest
from ...neighbors.radius import within
from ...neighbors.radius_hits import Hits
from ...neighbors.results import Neighbors
from ...runtime.array import copy_on_device
from ...runtime.host import Array
from ...runtime.submit.combining import Download
from ...runtime.submit.launcher import Batch
from ..storage.stored import StoredRows
from .eligible import Eligible
from .finer_rows import CandidateScorer, FinerRows, blaming_the_file
from .refining import Rounds
from .requests import (
    Options,
    Request,
    Route,
    Subsearch,
    answer_all,
    empty_hits,
    hand_out,
    put_hits,
    shaped_like,
    words_of,
)
from .runner import Runner
from .warming import compile_passes, query_forms


class RefinedSearch:
    """Does what a `Runner` does, with true distances. The `inner` one must name rows by their numbers."""

    def __init__(self, inner: Runner, rows: StoredRows, metric: MetricSpec) -> None:
        self._inner, self._rows, self._metric = inner, rows, metric
        self._device = rows.storage.device

    def run(self, given: Rows, options: Options, *, resident: bool, progress: bool | None) -> Neighbors:
        def candidates(chosen: Array, width: int, progress: bool | None) -> Neighbors:
            wider = options._replace(k=width)
            return self._inner.run(given.only(chosen), wider, resident=False, progress=progress)

        batch, eligible = Batch(self._device), options.eligible
        totals = np.broadcast_to(eligible.total, given.count)
        with self._inner.naming_bad_queries(lambda: given):
            rounds = Rounds(batch, self._metric, self._rows, given, options, totals, candidates)
            found, left = rounds.run(progress, too_wide=eligible.total)
            if len(left):
                # After a round few are left, so they get a bar only if they take long.
                progress = None if progress and len(left) < given.count else progress
                rows, queries = FinerRows(self._rows, *eligible.numbers_and_ids()), given.only(left)
                with blaming_the_file():
                    hits = nearest(
                        batch, self._metric, queries, rows, options.k, resident=False, progress=progress
                    )
                put_hits(found, left, hits)
        return shaped_like(given.array, found, self._device if resident else None)

    def start(self, batch: Batch, requests: list[Request]) -> Iterator[Download]:
        """Put off all the work until `batch` is delivered, since refining needs submissions of its own."""
        alike = defaultdict(list)
        for request in requests:
            alike[request.options.k, request.options.oversample].append(request)
        return (Download(None, partial(self._answer, some)) for some in alike.values())

    def _answer(self, requests: list[Request], _: Array) -> None:
        options = [request.options for request in requests for _ in range(request.count)]
        stacked = np.frombuffer(words_of(requests), np.float32).reshape(len(options), -1)
        totals = np.array([each.eligible.total for each in options])
        candidates = partial(self._shared_candidates, stacked, options)
        rounds = Rounds(
            Batch(self._device), self._metric, self._rows, Rows("q", stacked), options[0], totals, candidates
        )
        # Only a lone request's error reaches its caller. If there are several, each then searches alone.
        with self._inner.naming_bad_queries(partial(Rows, "q", requests[0].given)):
            found, left = rounds.run(False)
        hand_out(requests, found, np.bincount(left, minlength=len(options)))

    def _shared_candidates(
        self, queries: Array, options: list[Options], chosen: Array, width: int, _: bool | None
    ) -> Neighbors:
        inner, found = self._inner, empty_hits(len(chosen), width)

        def subsearch(place: int, number: int) -> Subsearch:
            query, wider = Rows("q", queries[number]), options[number]._replace(k=width)
            request = Request(Route(inner.start, wider, query, None), queries[number])
            alone = partial(inner.run, query, wider, resident=False, progress=False)
            store = partial(put_hits, found, place)
            return Subsearch(request if inner.can_share(1, wider) else None, alone, store)

        answer_all(self._device, map(subsearch, range(len(chosen)), chosen))
        return found

    def within(
        self, given: Rows, radius: float, eligible: Eligible, *, resident: bool, progress: bool | None
    ) -> Hits:
        """Read the finer copy alone, since no number of candidates is sure to hold every hit."""
        batch, rows = Batch(self._device), FinerRows(self._rows, *eligible.numbers_and_ids())
        with blaming_the_file():
            return within(batch, self._metric, given, rows, radius, resident=resident, progress=progress)

    def warm_up(self, samples: list[Rows], eligible: Eligible) -> None:
        self._inner.warm_up(samples, eligible)
        batch, rows, first = Batch(self._device), self._rows, np.zeros(1, np.int64)
        assert rows.finer
        zeros = np.zeros((1, rows.dim), np.float32)
        copy_on_device(self._device, zeros)[first]  # a further round picks some of the queries
        blank = replace(rows, finer=rows.finer.holding(rows.finer.codec.encode(zeros), batch.device.limits))
        CandidateScorer(batch, self._metric, blank, 1).start(samples[0], range(1), first[None])()
        compile_passes(batch, self._metric, FinerRows(blank, first, first), query_forms(batch, samples[:1]))
        batch.finish()
