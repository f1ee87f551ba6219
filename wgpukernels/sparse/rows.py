"""Sparse operands, checked, and on the device a chunk at a time."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..inputs.float32_conversion import is_wide
from ..inputs.rows import check_range
from ..inputs.sparse import SparseMatrix, sparse_matrix
from ..metrics.spec import MetricSpec
from ..runtime.device import Device
from ..runtime.host import Array
from ..runtime.limits import runs_within
from ..runtime.memory.buffers import Buffer, Span
from ..runtime.memory.transfer import upload
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import VALUE_TERMS, Batch
from ..selection.keys import NONE

_STATS_WORDS = 3


class SparseChunk(NamedTuple):
    """The inputs of `wgsl/sparse/`, for some rows."""

    starts: Array  # on the host, from 0
    structure: Buffer  # those, and then the columns
    exact: Buffer  # the values that a merge reads
    prepared: Buffer  # the values in float32
    stats: Buffer
    longest: int  # row

    @property
    def rows(self) -> int:
        return len(self.starts) - 1


class SparseRows:
    """A matrix as a metric takes it. If `wide`, its values go to the device as float64."""

    def __init__(self, matrix: SparseMatrix, metric: MetricSpec, *, wide: bool) -> None:
        self.matrix, self.count, self._metric, self._wide = matrix, matrix.count, metric, wide
        self._held: tuple[range, SparseChunk] | None = None

    @property
    def merges_wide(self) -> bool:
        return self._wide and not self._metric.by_direction

    def only(self, numbers: Array | range) -> "SparseRows":
        """Give the rows with these ascending numbers. They hold a chunk of their own."""
        matrix = self.matrix
        some = matrix.part(numbers, range(matrix.dim)) if isinstance(numbers, range) else matrix.only(numbers)
        return SparseRows(some, self._metric, wide=self._wide)

    def parts(self, batch: Batch, most_rows: int) -> list[range]:
        words = batch.device.limits.chunk_words
        return runs_within(self.matrix.starts, range(self.count), words // 2, min(most_rows, words // 4))

    def stage(self, batch: Batch, rows: range) -> SparseChunk:
        """The last chunk is kept, so an operand of one chunk is uploaded once."""
        if not self._held or self._held[0] != rows:
            self._held = None
            self._held = rows, self._staged(batch, rows)
        return self._held[1]

    def _staged(self, batch: Batch, rows: range) -> SparseChunk:
        matrix, words, unit = self.matrix, 1 + self._wide, self._metric.by_direction
        entries = range(matrix.starts[rows.start], matrix.starts[rows.stop])
        starts = matrix.starts[rows.start : rows.stop + 1].astype(np.int64) - entries.start
        structure, raw = (
            batch.upload_target(len(starts) + len(entries)),
            batch.upload_target(len(entries) * words),
        )
        upload(batch, lambda some: _words(starts[some]), range(len(starts)), 1, structure)
        columns = Span(structure.buffer, len(starts), len(entries))
        upload(batch, lambda some: _words(matrix.columns[some]), entries, 1, columns)
        upload(batch, self._values, entries, words, raw)
        prepared, stats = batch.scratch(len(entries)).buffer, batch.scratch(len(rows) * _STATS_WORDS).buffer
        assert self._metric.sparse
        batch.launch(
            kernel("sparse/prepare", wide=self._wide, unit=unit, size=self._metric.sparse.size),
            {"structure": structure.buffer, "source_raw": raw.buffer, "prepared": prepared, "stats": stats},
            groups=len(rows),
            group_terms=4 * len(entries) // len(rows) * VALUE_TERMS,
            params={},
        )
        exact, longest = prepared if unit else raw.buffer, int(np.diff(starts).max())
        return SparseChunk(starts, structure.buffer, exact, prepared, stats, longest)

    def _values(self, entries: slice) -> Array:
        values = self.matrix.values[entries]
        if self._metric.invariance == "truth":
            return np.asarray(values != 0, np.float32)
        with np.errstate(all="ignore"):
            return values.astype(np.float64 if self._wide else np.float32, copy=False)


def _words(numbers: Array) -> Array:
    return numbers.view(np.uint32) if numbers.itemsize == 4 else numbers.astype(np.uint32)


def sparse_operands(metric: MetricSpec, device: Device, operands: Mapping[str, Any]) -> list[SparseRows]:
    """Give the rows of the named operands, left first, of which one at least is sparse."""
    matrices: list[SparseMatrix] = []
    for name, value in operands.items():
        if matrices and value is next(iter(operands.values())) and len(matrices[0].shape) == 2:
            matrices.append(replace(matrices[0], name=name))
        else:
            matrix = sparse_matrix(name, value, may_be_row=name == "queries")
            matrices.append(_within_limit(matrix, device.max_dim))
    if metric.check:
        for matrix in matrices:
            metric.check(matrix.name, matrix)
    left, right = matrices[0], matrices[-1]
    if left.dim != right.dim:
        raise ValueError(
            f"{left.name} and {right.name} must have the same number of columns, "
            f"got shapes {left.shape} and {right.shape}"
        )
    if left.dim >= NONE:  # a column plus one must fit a word
        used = np.unique(np.concatenate([matrix.columns for matrix in matrices]))
        matrices = [replace(matrix, columns=np.searchsorted(used, matrix.columns)) for matrix in matrices]
    has_wide = any(is_wide(matrix.values) for matrix in matrices)
    for matrix in matrices if has_wide and metric.invariance in ("translation", "none") else ():
        check_range(matrix.name, matrix.values)
    wide = has_wide and metric.invariance in ("translation", "row scale")
    return [SparseRows(matrix, metric, wide=wide) for matrix in matrices]


def _within_limit(matrix: SparseMatrix, most: int) -> SparseMatrix:
    if np.diff(matrix.starts).max(initial=0) > most:
        matrix = matrix.without_zeros()
        if (lengths := np.diff(matrix.starts)).max() > most:
            raise ValueError(
                f"row {lengths.argmax()} of {matrix.name} has {lengths.max():,} non-zeros, "
                f"and the limit is {most:,}"
            )
    return matrix
