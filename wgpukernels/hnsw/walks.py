"""Searching a resident graph, many queries a dispatch."""

import math
from collections.abc import Iterable
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from ..index.search.eligible import Eligible
from ..index.search.requests import Request, Terms
from ..index.search.runner import Finder
from ..inputs.chunk import Chunk
from ..inputs.row_checks import MAX_MAGNITUDE, refuse_huge
from ..inputs.rows import Rows
from ..neighbors.exact import ExactSearch
from ..neighbors.nearest import SIZE_ADVICE, receive_in_place
from ..neighbors.results import Neighbors
from ..runtime.host import Array
from ..runtime.memory.buffers import Buffer
from ..runtime.progress import progress_bar
from ..runtime.submit.combining import Download
from ..runtime.submit.launcher import Batch
from ..selection.lists import Wanted
from ..selection.results import ResultBuffer, Results
from ..tiles.packing import Packed
from .beam import MAX_BEAM, Walk, pack_queries, query_words, state_words
from .beam_results import Beam, Status, launch_results, plan_beam
from .resident import ResidentGraph
from .shared_walks import SharedWalks


class _Started(NamedTuple):
    chunk: Chunk
    queries: Packed
    states: Buffer
    found: ResultBuffer


class GraphFinder(Finder):
    """By walks, or by exact search where `plan_beam` prefers that."""

    def __init__(self, graph: ResidentGraph) -> None:
        super().__init__(graph.metric, graph.rows, None)
        self._graph = graph
        self._shared = SharedWalks(graph)

    def start(self, batch: Batch, requests: list[Request]) -> Iterable[Download]:
        beams = {terms: plan_beam(self._graph, terms) for terms in {request.terms for request in requests}}
        walked = [request for request in requests if beams[request.terms]]
        yield from self._shared.start(batch, walked, beams)
        if len(walked) < len(requests):
            yield from super().start(batch, [request for request in requests if not beams[request.terms]])

    def find(self, queries: Rows, terms: Terms, *, resident: bool, progress: bool | None) -> Neighbors:
        if beam := plan_beam(self._graph, terms):
            return _Walks(self._graph, terms.eligible, queries, terms.k, beam, resident).run(progress)
        return super().find(queries, terms, resident=resident, progress=progress)

    def _refuse_bad_values(self, queries: Rows) -> None:
        super()._refuse_bad_values(queries)
        if not self.metric.exact.by_direction:
            refuse_huge(queries.name, queries.array)

    def warm_up(self, samples: list[Rows]) -> None:
        super().warm_up(samples)
        graph, batch = self._graph, Batch(self._graph.device)
        for sample, bits, at_once in product(samples, range(MAX_BEAM.bit_length()), (1, math.inf)):
            queries, beam = pack_queries(batch, graph, sample.stage(batch, range(1))), 1 << bits
            states = batch.scratch(state_words(beam)).buffer
            Walk(graph, beam, at_once).launch(
                batch, graph, queries.values, states, range(1), 0, resume=False, is_first=False
            )
            batch.submit()
        for filtered in (False, True):
            eligible, found = Eligible(graph.rows, graph.table), ResultBuffer.empty(batch, 1, 1)
            eligible.everything = not filtered
            launch_results(batch, graph, queries, states, found, 1, Beam(MAX_BEAM, 0), eligible)
        batch.finish()


class _Walks:
    """One call's walks. Exact search answers for those that end with too few hits."""

    def __init__(
        self, graph: ResidentGraph, eligible: Eligible, queries: Rows, k: int, beam: Beam, resident: bool
    ) -> None:
        self._graph = graph
        self._eligible = eligible
        self._queries = queries
        self._k = k
        self._batch = Batch(graph.device)
        self._beam = beam
        self._walk = Walk(graph, beam.width, queries.count)
        shape = (*queries.array.shape[:-1], k)
        self._results = Results(self._batch, shape, resident=resident, advice=SIZE_ADVICE)

    def run(self, progress: bool | None) -> Neighbors:
        limits = self._graph.device.limits
        words = max(query_words(self._graph), state_words(self._beam.width), 3 * self._k + 1)
        parts = self._queries.partition(limits).parts(
            min(limits.staging_words // words, self._walk.most_at_once)
        )
        with progress_bar(progress, "queries", self._queries.count, brief=len(parts) == 1) as advance:
            chunks = (self._queries.stage(self._batch, part) for part in parts)
            chunk = next(chunks, None)
            for part in parts:
                assert chunk
                walks = self._start(chunk)
                chunk = next(chunks, None)  # goes up while these walk
                self._finish(walks, part)
                advance(len(part))
        return Neighbors(self._results.values, self._results.ids)

    def _start(self, chunk: Chunk) -> _Started:
        batch = self._batch
        queries = pack_queries(batch, self._graph, chunk)
        states = batch.scratch(chunk.rows * state_words(self._beam.width)).buffer
        walks = _Started(chunk, queries, states, ResultBuffer.empty(batch, chunk.rows * self._k, chunk.rows))
        self._step(walks, chunk.rows, resume=False)
        return walks

    def _step(self, walks: _Started, walking: int, *, resume: bool) -> None:
        graph, count, steps = self._graph, walks.chunk.rows, self._walk.steps_for(walking)
        self._walk.launch(
            self._batch,
            graph,
            walks.queries.values,
            walks.states,
            range(count),
            steps,
            resume=resume,
            is_first=not resume,
        )
        launch_results(
            self._batch, graph, walks.queries, walks.states, walks.found, count, self._beam, self._eligible
        )

    def _finish(self, walks: _Started, part: range) -> None:
        first = part.start * self._k
        while (statuses := self._results.receive(walks.found, first, len(part))).any():
            self._refuse_bad_queries(statuses, part)
            if not (walking := int(np.count_nonzero(statuses == Status.WALKING))):
                self._complete(walks.chunk, np.flatnonzero(statuses == Status.SHORT), walks.found, first)
                return
            self._step(walks, walking, resume=True)

    def _complete(self, queries: Chunk, short: Array, found: ResultBuffer, first: int) -> None:
        rows = self._eligible.rows()
        exact = ExactSearch(self._batch, self._graph.metric, rows)
        receive = partial(receive_in_place, self._batch, self._results, found, first, self._k, rows.ids)
        exact.nearest(queries, Wanted(self._k), receive, short)

    def _refuse_bad_queries(self, statuses: Array, part: range) -> None:
        if (refused := statuses >= Status.REFUSED_NOT_FINITE).any():
            row, fault = int(refused.argmax()), "NaN or inf"
            if statuses[row] == Status.REFUSED_HUGE:
                fault = f"a value of {MAX_MAGNITUDE:.0e} or more, whose products could overflow float32"
            raise ValueError(f"row {part[row]} of {self._queries.name} holds {fault}")
