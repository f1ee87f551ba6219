"""Each row's nearly nearest others, through an HNSW index.

The index only proposes candidates, which are then scored from the rows as given. A sample of the rows is also
searched exactly, and sets how hard the index must look.
"""

from contextlib import suppress

import numpy as np

from ..hnsw.index import HNSWIndex, hnsw_build
from ..index.search.candidates import score_candidates
from ..inputs.chunk import FLOAT32
from ..inputs.rows import Rows
from ..metrics.spec import MetricSpec
from ..metrics.table import METRICS
from ..neighbors.nearest import SIZE_ADVICE, nearest, receive_in_place
from ..neighbors.own_rows import without_own
from ..neighbors.results import Neighbors
from ..runtime.errors import DeviceMemoryError
from ..runtime.host import Array
from ..runtime.memory.buffers import Span
from ..runtime.memory.transfer import upload_numbers
from ..runtime.progress import progress_bar
from ..runtime.submit.launcher import Batch
from ..selection.lists import Lists
from ..selection.results import ResultBuffer, Results, most_lists
from ..tiles.streaming import Stream

_SAMPLED_ROWS = 1024
_LEAST_RECALL = 0.985
_BEAMS = (32, 48, 64, 96, 128, 192, 256, 384, 512)
# k-d trees search rows of up to this many values exactly, in less time than a graph takes to build.
_TREE_DIM = 8
# Rows of at least this many values are tried in int8 first, in which a graph builds faster.
_QUANTIZED_DIM = 64


class ApproximateGraph:
    """Finds each row's `k` neighbours through an index, if one suits the rows.

    `rows` are a user's array, and `vectors` are the same rows, perhaps kept on the device.
    """

    def __init__(
        self, batch: Batch, metric: MetricSpec, rows: Rows, vectors: Rows, k: int, progress: bool | None
    ) -> None:
        self._batch, self._metric, self._vectors = batch, metric, vectors
        self._k, self._progress = k, progress
        # A copy on the device saves uploads, if it is the array itself and no encoding of it.
        self._rows = vectors if rows.encoding == FLOAT32 and not rows.transform else rows
        # A row finds itself too, and int8 can misplace the last few.
        self._candidates = k + 1 + max(k // 4, 2)
        self._stream = Stream(
            batch.device.limits, batch.tuning, metric.search_formula, metric.params, rows.dim
        )

    def run(self, packed: bool | int, *, resident: bool) -> Neighbors | None:
        """Give None if no index finds enough of the sample's neighbours, or the sample would be every row."""
        batch, count = self._batch, self._rows.count
        beams = [each for each in _BEAMS if each >= self._candidates]
        storages = self._storages()
        if not (storages and beams and count > max(self._candidates, _SAMPLED_ROWS)):
            return None
        sample = np.sort(np.random.default_rng(0).choice(count, _SAMPLED_ROWS, replace=False))
        queries, vectors = self._rows.only(sample), self._vectors
        truth = nearest(
            batch, self._metric, queries, vectors, self._k, resident=False, progress=False, own_rows=sample
        )
        reach = np.asarray(truth.distances)[:, -1:]  # any row this near is a true neighbour, or tied with one
        for storage in storages:
            # An index refuses some values that exact search takes, and must fit on the device.
            with suppress(ValueError, DeviceMemoryError):
                index = hnsw_build(
                    self._rows.array,
                    self._metric.name,
                    packed=packed,
                    progress=self._progress,
                    storage=storage,
                )
                for ef in beams:
                    found = self._search(index, ef, sample, resident=False, progress=False)
                    if np.mean(np.asarray(found.distances) <= reach) >= _LEAST_RECALL:
                        every_row = range(count)
                        return self._search(index, ef, every_row, resident=resident, progress=self._progress)
                del index  # which makes room for the next
        return None

    def _storages(self) -> list[type[np.int8] | None]:
        """Give the kinds of index to try in turn."""
        metric, dim = self._metric, self._rows.dim
        named = METRICS.get(metric.name)
        if (
            not (named and named.index)
            or metric.column_weights is not None
            or (metric.box_bound and dim <= _TREE_DIM)
        ):
            return []
        return [np.int8, None] if named.index.estimate and dim >= _QUANTIZED_DIM else [None]

    def _search(
        self, index: HNSWIndex, ef: int, numbers: Array | range, *, resident: bool, progress: bool | None
    ) -> Neighbors:
        batch, limits, k, queries = self._batch, self._batch.device.limits, self._k, self._rows.only(numbers)
        results = Results(batch, (queries.count, k), resident=resident, advice=SIZE_ADVICE)
        most = min(most_lists(limits, self._candidates), self._stream.most_prepared)
        with progress_bar(progress, "rows", queries.count, brief=False) as advance:
            for band in queries.partition(limits).parts(most):
                proposed = index.search(queries.only(band).array, self._candidates, ef=ef, progress=False).ids
                own = numbers[band.start : band.stop]
                own_rows = np.arange(own.start, own.stop) if isinstance(own, range) else own
                lists = without_own(batch, self._scored(queries, band, np.asarray(proposed)), own_rows, k)
                buffer = ResultBuffer.empty(batch, len(band) * k, len(band))
                receive_in_place(batch, results, buffer, band.start * k, k, None, lists, None)
                advance(len(band))
        return Neighbors(results.values, results.ids)

    def _scored(self, queries: Rows, band: range, candidates: Array) -> Lists:
        batch, stream, vectors = self._batch, self._stream, self._vectors
        numbers = Span(upload_numbers(batch, candidates.reshape(-1)), 0, candidates.size)
        prepared = stream.prepare_queries(batch, queries.stage(batch, band))
        entries = Lists.empty(batch, *candidates.shape)
        for part in vectors.partition(batch.device.limits).parts(stream.most_rows(vectors.count)):
            chunk = stream.prepare_rows(batch, vectors.stage(batch, part))
            score_candidates(batch, stream, prepared, chunk, numbers, entries, part.start)
            batch.submit()
        return entries
