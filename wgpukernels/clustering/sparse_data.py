"""Sparse rows for k-means. They are kept by rows to find their centres, and by columns to move those."""

from dataclasses import dataclass, replace

import numpy as np

from ..inputs.chunk import FLOAT32, FLOAT64, ChunkFormat
from ..inputs.float32_conversion import is_wide
from ..inputs.rows import check_range
from ..inputs.sparse import SparseMatrix
from ..runtime.host import Array
from ..runtime.limits import Limits, ceil_div, round_up, runs_within
from ..runtime.memory.storage import upload_table
from ..runtime.submit.launcher import Batch
from ..sparse.segments import Segments, segment_counts, upload_segments
from .dataset import MOST_PORTION_ROWS, SAMPLED_ROWS, WORKING_WORDS, Dataset, Portion, Reading, unit_rows

SUMS_PER_COLUMN = 3  # for each cluster: see wgsl/clustering/sparse/column_sums.wgsl

_MOST_COLUMNS = 1 << 20  # of which a default storage binding holds the sums for only eight centres
# More would take wgsl/clustering/sparse/nearest.wgsl past `LOOP_BUDGET`.
_MOST_CENTRES = 1 << 17
_CENTRE_COPIES = 10
_WORKING_BUFFERS = 4  # that share the room of one chunk
_NO_DIRECTION = 8  # a flag of wgsl/lib/row_stats.wgsl


@dataclass(frozen=True)
class SparsePortion(Portion):
    by_row: Segments
    by_column: list[Segments]


class SparseData(Dataset[SparsePortion]):
    """Kernels see only the columns that the rows or the centres `start` use."""

    def __init__(
        self,
        batch: Batch,
        matrix: SparseMatrix,
        weights: Array | None,
        k: int,
        start: Array | None,
        *,
        cosine: bool,
    ) -> None:
        self._result_dtype = np.dtype(np.float64 if is_wide(matrix.values) else np.float32)
        matrix.refuse_non_finite()
        matrix = matrix if matrix.values.all() else matrix.without_zeros()
        self.columns, self._used = matrix.dim, _used_columns(matrix, start)
        _check_size(batch.device.limits, k, len(self._used))
        encoding = FLOAT64 if is_wide(matrix.values) and not cosine else FLOAT32
        super().__init__(batch, len(self._used), encoding, weights, cosine=cosine)
        if not cosine:
            check_range(matrix.name, matrix.values)
        with np.errstate(under="ignore"):
            values = _unit_values(matrix) if cosine else matrix.values
            values = values.astype(self._value_dtype, copy=False)
        self._padded_k = round_up(k, 4)
        self._centre_words = _CENTRE_COPIES * self._padded_k * (self.stride + 4)
        self._working_words = batch.device.limits.chunk_words // _WORKING_BUFFERS
        self._take(replace(_renumbered(matrix, self._used), values=values))
        self.longest, self.origin = int(np.diff(matrix.starts).max()), _median(self._matrix)

    def _take(self, matrix: SparseMatrix) -> None:
        self._matrix, self.count = matrix, matrix.count
        segments = np.append(0, np.cumsum(segment_counts(matrix, least=1)))
        value_words = self.encoding.words(1) * matrix.starts.astype(np.int64)
        words = segments * max(self._padded_k, WORKING_WORDS) + value_words
        self._parts = runs_within(words, range(self.count), self._working_words, MOST_PORTION_ROWS)
        self.most_row_segments = max(int(segments[part.stop] - segments[part.start]) for part in self._parts)

    @property
    def most_column_segments(self) -> int:
        """In one piece of a portion."""
        fitting = max(self._working_words // (SUMS_PER_COLUMN * self._padded_k), 1)
        return min(fitting, len(self._matrix.values), self.dim + self.most_row_segments)

    @property
    def parts(self) -> list[range]:
        return self._parts

    @property
    def sampled_words(self) -> int:
        return ceil_div(self._words_before(self.count), self.count) + 1

    def start_of(self, given: Array) -> Array:
        start = given[:, self._used]
        if self.cosine:
            return unit_rows(start)
        check_range("init", start)
        return start

    def restored(self, centres: Array) -> Array:
        whole = np.zeros((len(centres), self.columns), self._result_dtype)
        is_widened = self.cosine and self._result_dtype == np.float64
        whole[:, self._used] = unit_rows(centres) if is_widened else centres
        return whole

    def fit_scale(self, start: Array | None) -> None:
        values = self._matrix.values
        tables = [values] if start is None else [values, start]
        peak = max(max(float(each.max(initial=0)), -float(each.min(initial=0))) for each in tables)
        typical = np.median(np.abs(values[:: ceil_div(len(values), SAMPLED_ROWS)])) if len(values) else 0
        self._set_scale(2 * peak, np.array([[0], [typical], [peak]]))

    def rows_at(self, numbers: Array) -> Array:
        return self._matrix.only(numbers).to_dense()

    def non_zero_rows(self) -> Array:
        return np.diff(self._matrix.starts) > 0

    def _words_before(self, row: int) -> int:
        entries = int(self._matrix.starts[row])
        columns = min(entries, self.dim * ceil_div(row * len(self._parts), self.count))
        return 2 * entries * (1 + self.encoding.words(1)) + 5 * row + 2 * columns

    def _select(self, numbers: Array) -> None:
        self._take(self._matrix.only(numbers))

    def _staged(self, part: range) -> SparsePortion:
        batch, matrix = self.batch, self._matrix.part(part, range(self.dim))
        entries = len(matrix.values)
        (by_row,) = upload_segments(batch, matrix, self.most_row_segments, entries, least=1)
        by_column = list(upload_segments(batch, matrix.transposed(), self.most_column_segments, entries))
        flags = (np.diff(matrix.starts) == 0) * np.uint32(_NO_DIRECTION)
        buffers = {
            "row_starts": upload_table(batch.device, matrix.starts.astype(np.uint32)),
            "columns": by_row.columns,
            "source_raw": by_row.values.buffer,
        }
        return SparsePortion(
            part,
            self._staged_weights(part),
            upload_table(batch.device, flags) if self.cosine else None,
            Reading(ChunkFormat(self.encoding, picked=False), aligned=False, sparse=True),
            buffers,
            {"rows": len(part)},
            by_row,
            by_column,
        )


def _used_columns(matrix: SparseMatrix, start: Array | None) -> Array:
    is_used = np.zeros(matrix.dim, bool) if start is None else np.asarray(start.any(axis=0))
    is_used[matrix.columns] = True
    is_used[0] |= not is_used.any()
    return np.flatnonzero(is_used)


def _check_size(limits: Limits, k: int, used: int) -> None:
    if used > _MOST_COLUMNS:
        raise ValueError(
            f"x has non-zeros in {used:,} columns, and the limit is {_MOST_COLUMNS:,}; drop the rarest ones"
        )
    most = min(limits.page_words // (SUMS_PER_COLUMN * round_up(used + 4, 4)) // 4 * 4, _MOST_CENTRES)
    if k > most:
        raise ValueError(f"k is {k:,}, and the limit for non-zeros in {used:,} columns is {most:,}")


def _renumbered(matrix: SparseMatrix, used: Array) -> SparseMatrix:
    if len(used) == matrix.dim:
        return matrix
    numbers = np.zeros(matrix.dim, np.int32)
    numbers[used] = np.arange(len(used))
    return replace(matrix, shape=(matrix.count, len(used)), columns=numbers[matrix.columns])


def _unit_values(matrix: SparseMatrix) -> Array:
    """No zero may be stored. Dividing by each row's peak first keeps its squares in range."""
    lengths, values = np.diff(matrix.starts), matrix.values.astype(np.result_type(matrix.values, np.float64))
    starts, lengths = matrix.starts[:-1][lengths > 0], lengths[lengths > 0]
    values /= np.maximum.reduceat(np.abs(values), starts).repeat(lengths)
    values /= np.sqrt(np.add.reduceat(values * values, starts)).repeat(lengths)
    return values


def _median(matrix: SparseMatrix) -> Array:
    """Of a sample. It is 0 in a column that most rows lack."""
    sample = matrix.only(np.arange(0, matrix.count, ceil_div(matrix.count, SAMPLED_ROWS)))
    is_common = 2 * np.bincount(sample.columns, minlength=matrix.dim) >= sample.count
    common = _renumbered(sample.where(is_common[sample.columns]), np.flatnonzero(is_common))
    median = np.zeros(matrix.dim, matrix.values.dtype)
    median[is_common] = np.median(common.to_dense().astype(np.float64), axis=0)
    return median
