"""WALK: searching a graph, with a workgroup for each query."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np

from ..index.search.eligible import Eligible
from ..index.search.executor import Bundle, Executor, Launch
from ..index.search.plan import MAX_BEAM, Beam, Pass
from ..index.search.requests import Options
from ..index.storage.stored import StoredRows
from ..inputs.chunk import Chunk
from ..inputs.row_checks import MAX_MAGNITUDE
from ..inputs.rows import Rows
from ..runtime.host import Array
from ..runtime.limits import power_of_two
from ..runtime.memory.cache import DeviceCache
from ..runtime.submit.launcher import Batch
from ..selection.results import UNPROVEN, ResultBuffer
from .beam import Walk, pack_queries, query_words, state_words
from .beam_results import Status, launch_results
from .resident import ResidentGraph
from .shared_walks import RecordedWalks

_RECORDINGS = 16


class Walks(Executor):
    MIXES_FILTERS = True

    def __init__(self, graph: ResidentGraph) -> None:
        super().__init__(graph.metric, graph.rows)
        self._graph = graph
        self._recorded: DeviceCache[RecordedWalks] = DeviceCache(_RECORDINGS)

    def alone(self, batch: Batch, step: Pass, queries: Rows, options: Options) -> Iterator[Launch]:
        assert step.beam
        graph, limits = self._graph, batch.device.limits
        walk = Walk(graph, step.beam.width, queries.count)
        words = max(query_words(graph), state_words(step.beam.width), 3 * options.k + 1)
        parts = queries.partition(limits).parts(min(limits.staging_words // words, walk.most_at_once))
        chunks = (queries.stage(batch, part) for part in parts)
        chunk = next(chunks, None)
        for part in parts:
            assert chunk
            launch = self._launch(batch, walk, step.beam, chunk, part, options)
            chunk = next(chunks, None)  # goes up while these walk
            yield launch

    def _launch(
        self, batch: Batch, walk: Walk, beam: Beam, chunk: Chunk, part: range, options: Options
    ) -> Launch:
        graph, count = self._graph, chunk.rows
        queries = pack_queries(batch, graph, chunk)
        states = batch.scratch(count * state_words(beam.width)).buffer
        found = ResultBuffer.empty(batch, count * options.k, count)

        def advance(walking: int, *, resume: bool) -> None:
            steps = walk.steps_for(walking)
            walk.launch(
                batch, graph, queries.values, states, range(count), steps, resume=resume, is_first=not resume
            )
            launch_results(batch, graph, queries, states, found, count, beam, options.eligible)

        def settle(receive: Callable[[], Array]) -> Array:
            while (statuses := receive()).any():
                _refuse_bad_queries(statuses, part)
                if not (walking := int(np.count_nonzero(statuses == Status.WALKING))):
                    return np.where(statuses == Status.SHORT, UNPROVEN, 0)
                advance(walking, resume=True)
            return statuses

        advance(count, resume=False)
        return Launch(chunk, found, settle=settle)

    def together(self, batch: Batch, bundle: Bundle) -> Launch:
        # Spare slots cost next to nothing, so a few sizes serve every count.
        slots = min(4 ** ((2 * bundle.queries - 1).bit_length() // 2), bundle.most_queries)
        width = power_of_two(max([step.beam.width for step in bundle.passes.values() if step.beam]))
        shape = slots, width, bundle.options.k
        record = partial(RecordedWalks, self._graph, bundle.like, *shape)
        walks, give_back = self._recorded.borrow(batch.device, record, (*shape, batch.tuning))
        walks.start(batch, bundle)
        return Launch(walks.chunk, walks.found, lambda *_: give_back(), least_failure=Status.DONE + 1)

    def warm_up(self, batch: Batch, step: Pass, blank: StoredRows, queries: list[Chunk]) -> None:
        graph, lone = self._graph, [chunk for chunk in queries if chunk.rows == 1 and not chunk.picks]
        for chunk, octave, at_once in product(lone, range(MAX_BEAM.bit_length()), (1, math.inf)):
            packed, states = pack_queries(batch, graph, chunk), batch.scratch(state_words(1 << octave)).buffer
            Walk(graph, 1 << octave, at_once).launch(
                batch, graph, packed.values, states, range(1), 0, resume=False, is_first=False
            )
            batch.submit()
        for is_masked in (False, True):
            eligible, found = Eligible(graph.rows, graph.table), ResultBuffer.empty(batch, 1, 1)
            eligible.everything = not is_masked
            launch_results(batch, graph, packed, states, found, 1, Beam(MAX_BEAM, 0), eligible)


def _refuse_bad_queries(statuses: Array, part: range) -> None:
    if (refused := statuses >= Status.REFUSED_NOT_FINITE).any():
        row, fault = int(refused.argmax()), "NaN or inf"
        if statuses[row] == Status.REFUSED_HUGE:
            fault = f"a value of {MAX_MAGNITUDE:.0e} or more, whose products could overflow float32"
        raise ValueError(f"row {part[row]} of q holds {fault}")
