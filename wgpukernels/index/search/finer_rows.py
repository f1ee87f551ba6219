"""Distances to some rows of an index's finer copy."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from ...inputs.chunk import Chunk
from ...inputs.rows import Partition, Rows
from ...metrics.spec import MetricSpec
from ...neighbors.exact import NotFiniteError
from ...runtime.host import Array
from ...runtime.limits import Limits
from ...runtime.memory.buffers import Span
from ...runtime.memory.storage import Storage
from ...runtime.memory.transfer import BackgroundUpload, upload_numbers
from ...runtime.submit.launcher import Batch
from ...selection.keys import values_of
from ...selection.lists import ENTRY_WORDS, Lists, Wanted, select_entries
from ...selection.results import NOT_FINITE, ResultBuffer
from ...tiles.streaming import Stream
from ..storage.host_rows import HostRows
from ..storage.stored import StoredRows
from .candidates import score_candidates
from .requests import read_results

_DAMAGED = "the index's finer copy holds NaN or inf, so its file was damaged"
# Words that come back for each candidate, at most: a hit, an entry and a status.
_RESULT_WORDS = 6


@contextmanager
def blaming_the_file() -> Iterator[None]:
    """Explain NaN or inf in the finer copy. Rows are checked as they are added, but not as it is loaded."""
    try:
        yield
    except NotFiniteError:
        raise ValueError(_DAMAGED) from None


def _start_upload(batch: Batch, finer: HostRows, numbers: Array) -> Callable[[], Chunk]:
    """Start uploading the rows with these numbers, and give a function that waits for them."""
    encoding, dim = finer.codec.encoding, finer.dim
    stride, dtype = encoding.row_words(dim), finer.codec.empty(dim).dtype

    def write(some: slice, words: Array) -> None:
        rows = words.view(dtype)
        finer.gather(numbers[some], rows[:, :dim])
        rows[:, dim:] = 0

    started, padded = BackgroundUpload(batch, write, len(numbers), stride), encoding.per_word > 1
    return lambda: Chunk(started.finish().buffer, 0, stride, len(numbers), dim, encoding, zero_padded=padded)


class FinerRows:
    """A `RowSource` of the finer copy's rows with these numbers and ids."""

    def __init__(self, stored: StoredRows, numbers: Array, ids: Array) -> None:
        assert stored.finer
        self._finer, self._numbers = stored.finer, numbers
        self.count, self.dim, self.ids = len(numbers), stored.dim, Storage.of(stored.storage.device, ids)

    def partition(self, limits: Limits) -> Partition:
        return Partition(self.dim, [0, self.count], limits.chunk_words // 2 // (self.dim + 1), False)

    def stage(self, batch: Batch, rows: range) -> Chunk:
        return _start_upload(batch, self._finer, self._numbers[rows.start : rows.stop])()


class CandidateScorer:
    """Finds the `k` nearest of each query's own candidates."""

    def __init__(self, batch: Batch, metric: MetricSpec, rows: StoredRows, k: int) -> None:
        assert rows.finer
        self._batch, self._finer, self._ids, self._k = batch, rows.finer, rows.ids, k
        limits = batch.device.limits
        self._stream = Stream(limits, batch.tuning, metric.search_formula, metric.params, rows.dim)
        row_words = rows.finer.codec.encoding.row_words(rows.dim)
        # The limit for one launch, of which up to three are under way at once.
        self.most_candidates = min(
            limits.chunk_words // 2 // row_words, limits.staging_words // _RESULT_WORDS
        )

    def most_queries(self, width: int) -> int:
        return min(self.most_candidates // width, self._stream.most_prepared)

    def start(self, queries: Rows, band: range, numbers: Array) -> Callable[[], Span]:
        """Start gathering these candidates, where -1 is none. The function launches the kernels on them."""
        batch, k, (count, width) = self._batch, self._k, numbers.shape
        flat = numbers.reshape(-1)
        uploaded = _start_upload(batch, self._finer, np.maximum(flat, 0))

        def launch() -> Span:
            table, entries = Span(upload_numbers(batch, flat), 0, len(flat)), Lists.empty(batch, count, width)
            prepared = self._stream.prepare_queries(batch, queries.stage(batch, band))
            score_candidates(batch, self._stream, prepared, uploaded(), table, entries, None)
            result_words = count * (3 * k + 1)
            output = batch.scratch(result_words + entries.span.words)
            hits = select_entries(batch, entries, Wanted(k))
            ResultBuffer(output.buffer, count * k).fill(batch, hits, k, ids=self._ids)
            batch.copy(entries.span, output._replace(offset=result_words))
            return output

        return launch

    def read(self, words: Array, count: int, step: int) -> tuple[Array, Array, Array]:
        """Give an output's distances and ids, and the distance of one candidate in every `step`."""
        found, rest = read_results(words, count, self._k)
        statuses, entries = rest[:count], rest[count:]
        if statuses.max() >= NOT_FINITE:
            raise ValueError(_DAMAGED)
        sampled = values_of(entries.reshape(count, -1, ENTRY_WORDS)[:, ::step, 0])
        return np.asarray(found.distances), np.asarray(found.ids), sampled
