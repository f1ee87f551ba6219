"""One launch of walks for requests that may differ in k, beam and filter."""

import struct
from collections.abc import Iterator, Mapping
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from ..index.search.eligible import Eligible
from ..index.search.requests import Request, Terms, hand_out, in_runs, most_together, read_results, words_of
from ..inputs.rows import Rows
from ..runtime.host import Array
from ..runtime.limits import WORD, power_of_two
from ..runtime.memory.buffers import Span
from ..runtime.memory.cache import RecordedCalls
from ..runtime.submit.combining import Download
from ..runtime.submit.launcher import Batch, Recording
from ..selection.results import ResultBuffer
from .beam import Walk, pack_queries, state_words
from .beam_results import Beam, launch_results
from .resident import ResidentGraph

_RECORDINGS = 16
# As in wgsl/hnsw/lib/requests.wgsl.
_REQUEST = struct.Struct("<3I4x")


class _RecordedWalks:
    """Its one buffer of states goes on with the requests and then the queries, so one write starts it."""

    def __init__(self, graph: ResidentGraph, like: Rows, slots: int, beam: int, k: int) -> None:
        self._graph, self._slots, self._beam = graph, slots, beam
        self._walks = recording = Recording(graph.device)
        self._requests = slots * state_words(beam)
        first_query = self._requests + slots * _REQUEST.size // WORD
        self._states = recording.scratch(first_query + slots * like.stride).buffer
        chunk = like.chunk_in(recording, Span(self._states, first_query, slots * like.stride), slots)
        self._queries, walk = pack_queries(recording, graph, chunk), Walk(graph, beam, slots)
        self.found = ResultBuffer.empty(recording, slots * k, slots)
        start = partial(walk.launch, resume=False, is_first=True, requests=self._requests // 2)
        start(recording, graph, self._queries.values, self._states, range(slots), walk.steps_for(1))
        self._results: WeakKeyDictionary[Eligible, Recording] = WeakKeyDictionary()

    def start(self, batch: Batch, requests: list[Request], beams: Mapping[Terms, Beam | None]) -> None:
        packed = {terms: _REQUEST.pack(*beam, terms.eligible.tag) for terms, beam in beams.items() if beam}
        table = b"".join([packed[request.terms] * request.count for request in requests])
        words = table.ljust(self._slots * _REQUEST.size, b"\0") + words_of(requests)
        batch.write(Span(self._states, self._requests, 0), np.frombuffer(words, np.uint32))
        self._walks.append_to(batch)
        for eligible in {request.terms.eligible for request in requests}:
            (self._results.get(eligible) or self._record_results(eligible)).append_to(batch)

    def _record_results(self, eligible: Eligible) -> Recording:
        recording, beam = Recording(self._graph.device), Beam(self._beam, 0)
        walks = self._queries, self._states, self.found, self._slots
        launch_results(recording, self._graph, *walks, beam, eligible, self._requests // 2)
        self._results[eligible] = recording
        return recording


class SharedWalks:
    """For one version of a graph."""

    def __init__(self, graph: ResidentGraph) -> None:
        self._graph = graph
        self._recorded = RecordedCalls[_RecordedWalks](_RECORDINGS)

    def start(
        self, batch: Batch, requests: list[Request], beams: Mapping[Terms, Beam | None]
    ) -> Iterator[Download]:
        most = most_together(self._graph.rows)
        for some, count in in_runs(requests, most):
            # Spare slots cost next to nothing, so a few sizes serve every count.
            yield self._start(batch, some, beams, min(4 ** ((2 * count - 1).bit_length() // 2), most))

    def _start(
        self, batch: Batch, requests: list[Request], beams: Mapping[Terms, Beam | None], slots: int
    ) -> Download:
        graph, k = self._graph, max([terms.k for terms, beam in beams.items() if beam])
        beam = power_of_two(max([beam.width for beam in beams.values() if beam]))
        walks, give_back = self._recorded.borrow(
            (slots, beam, k, batch.tuning, batch.epoch),
            partial(_RecordedWalks, graph, requests[0].route.like, slots, beam, k),
        )
        walks.start(batch, requests, beams)

        def deliver(words: Array) -> None:
            give_back()
            hand_out(requests, *read_results(words, slots, k))

        return Download(walks.found.span(slots), deliver)
