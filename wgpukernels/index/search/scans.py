"""SCAN: exact search for a few queries in one launch, which is recorded if it is likely to recur."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ...inputs.chunk import Chunk
from ...inputs.rows import Rows
from ...metrics.spec import MetricSpec
from ...neighbors.exact import ExactSearch
from ...neighbors.nearest import is_brief
from ...neighbors.plan import SCORE_EVERY_ROW
from ...runtime.limits import WORD, power_of_two
from ...runtime.memory.buffers import Span
from ...runtime.memory.cache import DeviceCache
from ...runtime.memory.storage import Storage
from ...runtime.submit.launcher import Batch
from ...runtime.submit.recording import Recording
from ...selection.lists import Lists, Wanted
from ...selection.results import ResultBuffer
from ..storage.stored import StoredRows
from .executor import Bundle, Executor, Launch
from .plan import Pass
from .requests import Options, words_of

RECORDINGS = 4  # of one version of an index, by all these methods together
# A recording for several queries may keep this share of the index's memory.
_RECORDED_SHARE = 1 / 32

# Each query's best entries, and the ids of the rows that those name.
Nearest = tuple[Lists, Storage | None]


class RecordedScan(NamedTuple):
    recording: Recording
    words: Span  # where its queries go
    queries: Chunk
    found: ResultBuffer


class Scans(Executor):
    """Scores every eligible row. A subclass finds the nearest in another way, and is launched alike."""

    def __init__(self, metric: MetricSpec, stored: StoredRows, recorded: DeviceCache[RecordedScan]) -> None:
        super().__init__(metric, stored)
        self._recorded = recorded

    def _nearest(self, batch: Batch, step: Pass, queries: Chunk, options: Options) -> Nearest:
        rows = options.eligible.rows()
        search = ExactSearch(batch, self._metric, rows)
        return search.run(SCORE_EVERY_ROW, queries, Wanted(options.k)), rows.ids

    def _working_words(self, options: Options) -> int:
        """Give the device memory that one query takes."""
        return options.eligible.total

    def _note(self, options: Options, queries: int, unproven: int) -> None:
        """Learn from how many queries a launch left unproven."""

    def alone(self, batch: Batch, step: Pass, queries: Rows, options: Options) -> Iterator[Launch]:
        records = self._may_record(queries.count, options)
        yield self._launch(batch, step, queries, partial(queries.put, batch), queries.count, options, records)

    def together(self, batch: Batch, bundle: Bundle) -> Launch:
        options, count, words = bundle.options, bundle.queries, words_of(bundle.requests)
        # The number of queries varies, so a recording takes a power of two of them.
        padded = min(power_of_two(count), bundle.most_queries)
        records = bundle.number < RECORDINGS and self._may_record(padded, options)
        lists = padded if records else count
        words += words[: len(words) // count] * (lists - count)
        put = partial(batch.write, words=np.frombuffer(words, np.uint32))
        return self._launch(batch, bundle.passes[options], bundle.like, put, lists, options, records)

    def _may_record(self, count: int, options: Options) -> bool:
        storage, words = self._stored.storage, count * self._working_words(options)
        is_small = count == 1 or words * WORD <= _RECORDED_SHARE * storage.nbytes
        recurs = options.eligible.recurs
        return recurs and is_small and is_brief(storage.device.limits, words, self._stored.stride)

    def _launch(
        self,
        batch: Batch,
        step: Pass,
        like: Rows,
        put: Callable[[Span], object],
        count: int,
        options: Options,
        records: bool,
    ) -> Launch:
        """`put` writes `count` queries, which are encoded `like` these."""
        k, size, device = options.k, count * like.stride, batch.device

        def scan(batch: Batch, words: Span) -> tuple[Chunk, ResultBuffer]:
            queries = like.chunk_in(batch, words, count)
            lists, ids = self._nearest(batch, step, queries, options)
            found = ResultBuffer.empty(batch, count * k, count)
            found.fill(batch, lists, k, ids=ids)
            return queries, found

        def record() -> RecordedScan:
            recording, words = Recording(device), batch.scratch(size)
            return RecordedScan(recording, words, *scan(recording, words))

        if not records:
            put(words := batch.scratch(size))
            return Launch(*scan(batch, words), partial(self._note, options))
        key = step.method, options.eligible, count, k, like.encoding, device.tuning
        recorded, give_back = self._recorded.borrow(device, record, key)
        put(recorded.words)
        recorded.recording.replay(batch)

        def end(queries: int, unproven: int) -> None:
            self._note(options, queries, unproven)
            give_back()

        return Launch(recorded.queries, recorded.found, end)
