"""LISTED: scoring a short list of rows for each query, so that one launch serves many different filters."""

import numpy as np

from ...inputs.chunk import Chunk
from ...runtime.memory.buffers import Span
from ...runtime.submit.launcher import Batch
from ...selection.keys import NONE
from ...selection.lists import Lists, Wanted, select_entries
from ...selection.results import ResultBuffer
from ...tiles.streaming import Stream
from ..storage.stored import StoredRows
from .candidates import score_candidates
from .executor import Bundle, Executor, Launch
from .plan import Pass
from .requests import words_of


class ListedRows(Executor):
    MIXES_FILTERS = True

    def together(self, batch: Batch, bundle: Bundle) -> Launch:
        requests, count, k = bundle.requests, bundle.queries, bundle.options.k
        width = max(request.options.eligible.total for request in requests)
        numbers, first = np.full((count, width), NONE, np.uint32), 0
        for request in requests:
            eligible = request.options.eligible
            numbers[first : first + request.count, : eligible.total] = eligible.numbers
            first += request.count
        words, table = batch.scratch(count * bundle.like.stride), batch.scratch(numbers.size)
        batch.write(words, np.frombuffer(words_of(requests), np.uint32))
        batch.write(table, numbers)
        queries = bundle.like.chunk_in(batch, words, count)
        entries = self._scored(batch, self._stored, queries, table)
        found = ResultBuffer.empty(batch, count * k, count)
        found.fill(batch, select_entries(batch, entries, Wanted(k)), k, ids=self._stored.ids)
        return Launch(queries, found)

    def _scored(self, batch: Batch, stored: StoredRows, queries: Chunk, numbers: Span) -> Lists:
        metric = self._metric
        stream = Stream(batch.device.limits, batch.tuning, metric.search_formula, metric.params, stored.width)
        prepared = stream.prepare_queries(batch, queries)
        entries = Lists.empty(batch, queries.rows, numbers.words // queries.rows)
        for page, rows in enumerate(stored.page_rows()):
            chunk = stored.page_chunk(page, len(rows))
            score_candidates(batch, stream, prepared, chunk, numbers, entries, rows.start)
        return entries

    def warm_up(self, batch: Batch, step: Pass, blank: StoredRows, queries: list[Chunk]) -> None:
        self._scored(batch, blank, queries[0], batch.scratch(queries[0].rows))
