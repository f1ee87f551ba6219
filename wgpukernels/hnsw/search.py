"""Searching a resident graph, many queries a dispatch."""

import math
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from ..index.filters import Eligible
from ..inputs.chunk import Chunk
from ..inputs.row_checks import MAX_MAGNITUDE
from ..inputs.rows import Rows
from ..neighbors.exact import ExactSearch
from ..neighbors.nearest import SIZE_ADVICE, nearest, receive_in_place
from ..neighbors.results import Neighbors
from ..runtime.buffers import Buffer
from ..runtime.host import Array
from ..runtime.launcher import VALUE_TERMS, Batch
from ..runtime.limits import ceil_div
from ..runtime.progress import progress_bar
from ..runtime.shaders import kernel
from ..selection.lists import Wanted
from ..selection.results import ResultBuffer, Results
from ..tiles.packing import Packed
from .beam import MAX_BEAM, Walk, pack_queries, query_words, state_words
from .resident import ResidentGraph


class _Status(IntEnum):
    """As in `wgsl/hnsw/lib/state.wgsl`."""

    DONE = 0
    WALKING = 1
    SHORT = 2
    REFUSED_NOT_FINITE = 4
    REFUSED_HUGE = 5


class _Started(NamedTuple):
    chunk: Chunk
    queries: Packed
    states: Buffer
    found: ResultBuffer


def search(
    graph: ResidentGraph,
    eligible: Eligible,
    queries: Rows,
    k: int,
    ef: int,
    *,
    resident: bool,
    progress: bool | None,
) -> Neighbors:
    """Nodes that are not eligible still take places in the beam, so it is widened in proportion.

    Exact search answers where that would take far more than the largest beam, and for a filter that leaves
    so few rows that scanning them is faster.
    """
    widened = ceil_div(ef * graph.links.nodes, eligible.total) if eligible.total else math.inf
    most_scanned = graph.device.tuning.scanned_rows_per_place * widened
    few = eligible.total < graph.table.total and eligible.total <= most_scanned
    if ef <= MAX_BEAM and widened <= 2 * MAX_BEAM and not few:
        return _Walks(graph, eligible, queries, k, int(min(widened, MAX_BEAM)), resident).run(progress)
    return nearest(
        Batch(graph.device), graph.metric, queries, eligible.rows, k, resident=resident, progress=progress
    )


class _Walks:
    """One call's walks. Exact search answers for those that end with too few hits."""

    def __init__(
        self, graph: ResidentGraph, eligible: Eligible, queries: Rows, k: int, beam: int, resident: bool
    ) -> None:
        self._graph = graph
        self._eligible = eligible
        self._queries = queries
        self._k = k
        self._batch = Batch(graph.device)
        self._beam = beam
        self._walk = Walk(graph, beam)
        self._enough = min(max(k, beam * eligible.total // (2 * graph.links.nodes)), eligible.total)
        shape = (*queries.array.shape[:-1], k)
        self._results = Results(self._batch, shape, resident=resident, advice=SIZE_ADVICE)

    def run(self, progress: bool | None) -> Neighbors:
        limits = self._graph.device.limits
        words = max(query_words(self._graph), state_words(self._beam), 3 * self._k + 1)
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
        states = batch.scratch(chunk.rows * state_words(self._beam)).buffer
        walks = _Started(chunk, queries, states, ResultBuffer.empty(batch, chunk.rows * self._k, chunk.rows))
        self._step(walks, chunk.rows, resume=False)
        return walks

    def _step(self, walks: _Started, walking: int, *, resume: bool) -> None:
        graph, count, steps = self._graph, walks.chunk.rows, self._walk.steps_for(walking)
        ids = {"ids": all_ids.pages[0]} if (all_ids := self._eligible.all_ids) else {}
        eligible = {} if self._eligible.everything else {"eligible": self._eligible.bits}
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
        self._batch.launch(
            kernel("hnsw/beam_results", filtered=bool(eligible), has_ids=bool(ids)),
            {
                **eligible,
                "query_stats": walks.queries.stats,
                **ids,
                "states": walks.states,
                "results": walks.found.buffer,
            },
            groups=count,
            group_terms=self._beam * VALUE_TERMS,
            params={
                "beam": self._beam,
                "k": self._k,
                "enough": self._enough,
                "stats_words": graph.formula.form.stats_words,
            },
        )

    def _finish(self, walks: _Started, part: range) -> None:
        first = part.start * self._k
        while (statuses := self._results.receive(walks.found, first, len(part))).any():
            self._refuse_bad_queries(statuses, part)
            if not (walking := int(np.count_nonzero(statuses == _Status.WALKING))):
                self._complete(walks.chunk, np.flatnonzero(statuses == _Status.SHORT), walks.found, first)
                return
            self._step(walks, walking, resume=True)

    def _complete(self, queries: Chunk, short: Array, found: ResultBuffer, first: int) -> None:
        rows = self._eligible.rows
        exact = ExactSearch(self._batch, self._graph.metric, rows)
        receive = partial(receive_in_place, self._batch, self._results, found, first, self._k, rows.ids)
        exact.nearest(queries, Wanted(self._k), receive, short)

    def _refuse_bad_queries(self, statuses: Array, part: range) -> None:
        if (refused := statuses >= _Status.REFUSED_NOT_FINITE).any():
            row, fault = int(refused.argmax()), "NaN or inf"
            if statuses[row] == _Status.REFUSED_HUGE:
                fault = f"a value of {MAX_MAGNITUDE:.0e} or more, whose products could overflow float32"
            raise ValueError(f"row {part[row]} of {self._queries.name} holds {fault}")
