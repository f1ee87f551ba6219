"""Searching a resident graph, many queries a dispatch."""

import math
from enum import IntEnum

import numpy as np

from ..arguments import AnyArray, Rows
from ..distance.packing import Packed, pack
from ..neighbors.filters import Eligible
from ..neighbors.metrics import MAX_MAGNITUDE, SEARCH_METRICS
from ..neighbors.results import Neighbors
from ..runtime.array import DeviceArray, empty_on_device, location
from ..runtime.buffers import Span
from ..runtime.host import Array, empty_on_host
from ..runtime.launcher import Batch
from ..runtime.limits import split
from ..runtime.progress import progress_bar
from ..runtime.shaders import kernel
from ..runtime.transfer import download, download_into
from .beam import MAX_BEAM, beam_kernel, beam_shape, steps_within_loop_budget
from .resident import ResidentGraph

_SIZE_ADVICE = "search slices of the queries"
# A term whose vector comes from device memory takes about as long as this many in the tile loop.
_TERM_COST = 16
# A walk expands its beam once over, plus about this many nodes on the way in.
_APPROACH_STEPS = 32
_HEADER_ENTRIES = 2


class _Status(IntEnum):
    """As in `wgsl/lib/state.wgsl`."""

    DONE = 0
    WALKING = 1
    SCANNING = 2
    REFUSED_NOT_FINITE = 4
    REFUSED_HUGE = 5


class Search:
    """One call's search.

    Nodes that are not eligible still take places in the beam, so it is widened in proportion. Where that
    would take far more than the largest beam, or a walk ends with too few hits, an exact scan answers.
    """

    def __init__(self, graph: ResidentGraph, eligible: Eligible, queries: Rows, k: int, ef: int) -> None:
        self._graph = graph
        self._eligible = eligible
        self._queries = queries
        self._k = k
        self._batch = Batch(graph.device)
        widened = math.ceil(ef * graph.nodes / eligible.total) if eligible.total else math.inf
        self._walks = widened <= 2 * MAX_BEAM
        self._beam = int(min(widened, MAX_BEAM)) if self._walks else k
        self._enough = min(max(k, self._beam * eligible.total // max(2 * graph.nodes, 1)), eligible.total)
        self._shape = beam_shape(graph, self._beam)
        self._step_terms = self._shape.fan * max(4 * graph.quads, 64) * _TERM_COST

    def run(self, progress: bool | None) -> Neighbors:
        shape = (*self._queries.array.shape[:-1], self._k)
        found = Neighbors(self._empty(shape, np.float32), self._empty(shape, np.int64))
        limits = self._graph.device.limits
        words = max(4 * self._graph.quads, 2 * (_HEADER_ENTRIES + self._beam), 3 * self._k + 1)
        by_time = limits.submission_terms // (self._step_terms * (self._beam + _APPROACH_STEPS))
        parts = split(range(self._queries.count), min(limits.staging_words // words, by_time))
        brief = len(parts) == 1 and self._walks
        with progress_bar(progress, "queries", self._queries.count, brief=brief) as advance:
            for part in parts:
                self._search(part, found)
                advance(len(part))
        return found

    def _empty(self, shape: tuple[int, ...], dtype: type) -> AnyArray:
        if isinstance(self._queries.array, DeviceArray):
            return empty_on_device(self._graph.device, shape, dtype, _SIZE_ADVICE)
        return empty_on_host(shape, dtype, _SIZE_ADVICE)

    def _search(self, part: range, found: Neighbors) -> None:
        batch, count = self._batch, len(part)
        form = SEARCH_METRICS[self._graph.metric].prepare
        queries = pack(batch, self._queries, part, form, panel=1, depth=4 * self._graph.quads)
        states = batch.scratch(count * 2 * (_HEADER_ENTRIES + self._beam))
        results = batch.scratch(count * (3 * self._k + 1))
        walking, scanning = (count, 0) if self._walks else (0, count)
        resume = False
        while walking or scanning:
            if walking:
                self._advance("walk", queries, states, count, walking, resume)
            if scanning:
                self._advance("scan", queries, states, count, scanning, resume)
            batch.launch(
                kernel("results"),
                reads=[queries.notes, self._eligible.bits, self._graph.ids],
                writes=[states.buffer, results.buffer],
                groups=count,
                params={"beam": self._beam, "k": self._k, "enough": self._enough},
            )
            statuses = self._deliver(results, part, found)
            if not statuses.any():
                return
            self._refuse_bad_queries(statuses, part)
            walking = int(np.count_nonzero(statuses == _Status.WALKING))
            scanning = int(np.count_nonzero(statuses == _Status.SCANNING))
            resume = True

    def _advance(
        self, name: str, queries: Packed, states: Span, count: int, active: int, resume: bool
    ) -> None:
        """Launch the "walk" or the "scan" for as many steps as `active` queries may take in one dispatch."""
        graph = self._graph
        if name == "walk":
            tables = [graph.upper_starts, graph.upper_links]
            params = {
                "entry": graph.entry,
                "top_level": graph.top_level,
                "base_width": graph.base_width,
                "upper_width": graph.upper_width,
            }
        else:
            tables = [self._eligible.bits]
            params = {"nodes": graph.nodes, "k": self._k}
        by_time = 2 * graph.device.limits.submission_terms // (self._step_terms * active)
        steps = max(min(by_time, steps_within_loop_budget(graph, self._shape)), 1)
        self._batch.launch(
            beam_kernel(name, graph, self._shape),
            reads=[queries.values, *graph.records.pages, *tables],
            writes=[states.buffer],
            groups=count,
            params={"beam": self._beam, "steps": steps, "resume": resume, **params},
        )

    def _deliver(self, results: Span, part: range, found: Neighbors) -> Array:
        """Submit, put the results so far in their place, and give each query's status."""
        hits, first = len(part) * self._k, part.start * self._k
        distances, ids = found
        if isinstance(distances, DeviceArray) and isinstance(ids, DeviceArray):
            location(ids)[0].copy_from(self._batch, Span(results.buffer, 0, 2 * hits), 2 * first)
            location(distances)[0].copy_from(self._batch, Span(results.buffer, 2 * hits, hits), first)
            return download(self._batch, Span(results.buffer, 3 * hits, len(part)))
        statuses = np.empty(len(part), np.uint32)
        targets = [np.ravel(array)[first : first + hits] for array in (ids, distances)]
        download_into(self._batch, results, *targets, statuses)
        return statuses

    def _refuse_bad_queries(self, statuses: Array, part: range) -> None:
        for row in np.flatnonzero(statuses >= _Status.REFUSED_NOT_FINITE)[:1]:
            fault = "NaN or inf"
            if statuses[row] == _Status.REFUSED_HUGE:
                fault = f"a value of {MAX_MAGNITUDE:.0e} or more, whose products could overflow float32"
            raise ValueError(f"row {part[row]} of {self._queries.name} holds {fault}")
