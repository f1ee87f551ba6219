"""Searching a resident graph, many queries a dispatch."""

import math
from enum import IntEnum
from functools import cached_property, partial

import numpy as np

from ..distance.metrics import METRICS
from ..distance.packing import Packed, pack
from ..neighbors.exact import ExactSearch
from ..neighbors.filters import Eligible
from ..neighbors.metrics import MAX_MAGNITUDE, SEARCH_METRICS
from ..neighbors.nearest import SIZE_ADVICE, deliver_in_place, nearest
from ..neighbors.results import Neighbors
from ..neighbors.stored import StoredRows
from ..rows import Chunk, Rows
from ..runtime.buffers import Span
from ..runtime.host import Array
from ..runtime.launcher import Batch
from ..runtime.progress import progress_bar
from ..runtime.shaders import kernel
from ..selection.delivery import Parcel, Results
from ..selection.lists import Wanted
from .beam import MAX_BEAM, beam_shape, steps_within_loop_budget, walk_kernel
from .resident import ResidentGraph

# A term whose vector comes from device memory takes about as long as this many in the tile loop.
_TERM_COST = 16
# A walk expands its beam once over, plus about this many nodes on the way in.
_APPROACH_STEPS = 32
_HEADER_ENTRIES = 2


class _Status(IntEnum):
    """As in `wgsl/lib/state.wgsl`."""

    DONE = 0
    WALKING = 1
    SHORT = 2
    REFUSED_NOT_FINITE = 4
    REFUSED_HUGE = 5


def search(
    graph: ResidentGraph, eligible: Eligible, queries: Rows, k: int, ef: int, progress: bool | None
) -> Neighbors:
    """Nodes that are not eligible still take places in the beam, so it is widened in proportion.

    Where that would take far more than the largest beam, exact search answers.
    """
    widened = math.ceil(ef * graph.nodes / eligible.total) if eligible.total else math.inf
    if ef <= MAX_BEAM and widened <= 2 * MAX_BEAM:
        return _Walks(graph, eligible, queries, k, int(min(widened, MAX_BEAM))).run(progress)
    batch, rows = Batch(graph.device), graph.rows(eligible)
    metric = METRICS[graph.metric]
    return nearest(batch, metric, 0.0, queries, rows, k, resident=queries.resident, progress=progress)


class _Walks:
    """One call's walks. Exact search answers for those that end with too few hits."""

    def __init__(self, graph: ResidentGraph, eligible: Eligible, queries: Rows, k: int, beam: int) -> None:
        self._graph = graph
        self._eligible = eligible
        self._queries = queries
        self._k = k
        self._batch = Batch(graph.device)
        self._beam = beam
        self._enough = min(max(k, beam * eligible.total // (2 * graph.nodes)), eligible.total)
        self._shape = beam_shape(graph, beam)
        self._step_terms = self._shape.fan * max(4 * graph.quads, 64) * _TERM_COST
        shape = (*queries.array.shape[:-1], k)
        self._results = Results(self._batch, shape, resident=queries.resident, advice=SIZE_ADVICE)

    def run(self, progress: bool | None) -> Neighbors:
        limits = self._graph.device.limits
        words = max(4 * self._graph.quads, 2 * (_HEADER_ENTRIES + self._beam), 3 * self._k + 1)
        by_time = limits.submission_terms // (self._step_terms * (self._beam + _APPROACH_STEPS))
        parts = self._queries.parts(limits, min(limits.staging_words // words, by_time))
        with progress_bar(progress, "queries", self._queries.count, brief=len(parts) == 1) as advance:
            for part in parts:
                self._search(part)
                advance(len(part))
        return Neighbors(self._results.values, self._results.ids)

    def _search(self, part: range) -> None:
        batch, count = self._batch, len(part)
        chunk, form = self._queries.stage(batch, part), SEARCH_METRICS[self._graph.metric].prepare
        queries = pack(batch, chunk, form, panel=1, depth=4 * self._graph.quads)
        states = batch.scratch(count * 2 * (_HEADER_ENTRIES + self._beam))
        parcel = Parcel.empty(batch, count * self._k, count)
        walking, resume = count, False
        while walking:
            self._walk(queries, states, count, walking, resume)
            batch.launch(
                kernel("results"),
                reads=[queries.notes, self._eligible.bits, self._graph.ids.pages[0]],
                writes=[states.buffer, parcel.buffer],
                groups=count,
                params={"beam": self._beam, "k": self._k, "enough": self._enough},
            )
            statuses = self._results.receive(parcel, part.start * self._k, count)
            if not statuses.any():
                return
            self._refuse_bad_queries(statuses, part)
            walking, resume = int(np.count_nonzero(statuses == _Status.WALKING)), True
        self._complete(chunk, np.flatnonzero(statuses == _Status.SHORT), parcel, part.start * self._k)

    def _walk(self, queries: Packed, states: Span, count: int, active: int, resume: bool) -> None:
        """Take as many steps as `active` queries may take in one dispatch."""
        graph = self._graph
        by_time = 2 * graph.device.limits.submission_terms // (self._step_terms * active)
        self._batch.launch(
            walk_kernel(graph, self._shape),
            reads=[queries.values, *graph.records.pages, graph.upper_starts, graph.upper_links.pages[0]],
            writes=[states.buffer],
            groups=count,
            params={
                "beam": self._beam,
                "steps": max(min(by_time, steps_within_loop_budget(graph, self._shape)), 1),
                "resume": resume,
                "entry": graph.entry,
                "top_level": graph.top_level,
                "base_width": graph.base_width,
                "upper_width": graph.upper_width,
            },
        )

    @cached_property
    def _eligible_rows(self) -> StoredRows:
        return self._graph.rows(self._eligible)

    def _complete(self, queries: Chunk, short: Array, parcel: Parcel, first: int) -> None:
        rows = self._eligible_rows
        exact = ExactSearch(self._batch, METRICS[self._graph.metric], 0.0, rows, lambda _: None)
        deliver = partial(deliver_in_place, self._batch, self._results, parcel, first, self._k, rows.ids)
        exact.nearest(queries, Wanted(self._k), deliver, short)

    def _refuse_bad_queries(self, statuses: Array, part: range) -> None:
        for row in np.flatnonzero(statuses >= _Status.REFUSED_NOT_FINITE)[:1]:
            fault = "NaN or inf"
            if statuses[row] == _Status.REFUSED_HUGE:
                fault = f"a value of {MAX_MAGNITUDE:.0e} or more, whose products could overflow float32"
            raise ValueError(f"row {part[row]} of {self._queries.name} holds {fault}")
