"""One launch of walks for requests that may differ in k, beam and filter."""

import struct
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from ..index.search.eligible import Eligible
from ..index.search.executor import Bundle
from ..index.search.plan import Beam
from ..index.search.requests import words_of
from ..inputs.rows import Rows
from ..runtime.limits import WORD
from ..runtime.memory.buffers import Span
from ..runtime.submit.launcher import Batch
from ..runtime.submit.recording import Recording
from ..selection.results import ResultBuffer
from .beam import Walk, pack_queries, state_words
from .beam_results import launch_results
from .resident import ResidentGraph

# As in wgsl/hnsw/lib/requests.wgsl.
_REQUEST = struct.Struct("<3I4x")


class RecordedWalks:
    """The commands for up to `slots` walks.

    Beam states, requests and queries share one buffer, so a launch needs one upload.
    """

    def __init__(self, graph: ResidentGraph, like: Rows, slots: int, beam: int, k: int) -> None:
        self._graph, self._slots, self._beam = graph, slots, beam
        self._walks = recording = Recording(graph.device)
        self._requests = slots * state_words(beam)
        first_query = self._requests + slots * _REQUEST.size // WORD
        self._states = recording.scratch(first_query + slots * like.stride).buffer
        self.chunk = like.chunk_in(recording, Span(self._states, first_query, slots * like.stride), slots)
        self._queries, walk = pack_queries(recording, graph, self.chunk), Walk(graph, beam, slots)
        self.found = ResultBuffer.empty(recording, slots * k, slots)
        start = partial(walk.launch, resume=False, is_first=True, requests=self._requests // 2)
        start(recording, graph, self._queries.values, self._states, range(slots), walk.steps_for(1))
        self._results: WeakKeyDictionary[Eligible, Recording] = WeakKeyDictionary()

    def start(self, batch: Batch, bundle: Bundle) -> None:
        requests, passes = bundle.requests, bundle.passes.items()
        packed = {
            options: _REQUEST.pack(*step.beam, options.eligible.tag) for options, step in passes if step.beam
        }
        table = b"".join([packed[request.options] * request.count for request in requests])
        words = table.ljust(self._slots * _REQUEST.size, b"\0") + words_of(requests)
        batch.write(Span(self._states, self._requests, 0), np.frombuffer(words, np.uint32))
        self._walks.replay(batch)
        for eligible in {request.options.eligible for request in requests}:
            (self._results.get(eligible) or self._record_results(eligible)).replay(batch)

    def _record_results(self, eligible: Eligible) -> Recording:
        recording, beam = Recording(self._graph.device), Beam(self._beam, 0)
        walks = self._queries, self._states, self.found, self._slots
        launch_results(recording, self._graph, *walks, beam, eligible, self._requests // 2)
        self._results[eligible] = recording
        return recording
