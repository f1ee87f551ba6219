"""SciPy's sparse matrices, as rows of sorted and distinct columns. Whoever holds one has imported SciPy."""

import sys
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..runtime.host import Array, in_parallel
from .arrays import AnyArray, real_array, real_matrix


@dataclass(frozen=True)
class SparseMatrix:
    """Row i has the entries from `starts[i]` up to `starts[i + 1]`. They may be the user's own arrays."""

    name: str
    shape: tuple[int, ...]  # a single row may have one axis
    starts: Array
    columns: Array
    values: Array

    @classmethod
    def of_dense(cls, name: str, array: Array) -> Self:
        rows = np.atleast_2d(array)
        stored = rows != 0
        columns = np.broadcast_to(np.arange(rows.shape[1], dtype=np.uint32), rows.shape)[stored]
        return cls(name, array.shape, np.append(0, np.cumsum(stored.sum(axis=1))), columns, rows[stored])

    @property
    def count(self) -> int:
        return len(self.starts) - 1

    @property
    def dim(self) -> int:
        return self.shape[-1]

    def as_scipy(self) -> Any:
        arrays = self.values, self.columns, self.starts
        return sys.modules["scipy.sparse"].csr_array(arrays, shape=(self.count, self.dim))

    def to_dense(self) -> Array:
        dense = np.zeros((self.count, self.dim), self.values.dtype)
        dense[np.repeat(np.arange(self.count), np.diff(self.starts)), self.columns] = self.values
        return dense

    def transposed(self) -> "SparseMatrix":
        return _of_scipy(self.name, self.as_scipy().T.tocsr())

    def part(self, rows: range, columns: range) -> "SparseMatrix":
        """Whole rows share this matrix's entries."""
        if len(columns) < self.dim:
            return _of_scipy(self.name, self.as_scipy()[rows.start : rows.stop, columns.start : columns.stop])
        bounds = self.starts[rows.start : rows.stop + 1]
        held, shape, starts = slice(bounds[0], bounds[-1]), (len(rows), self.dim), bounds - bounds[0]
        return replace(self, shape=shape, starts=starts, columns=self.columns[held], values=self.values[held])

    def only(self, numbers: Array) -> "SparseMatrix":
        """Give the rows with these numbers."""
        firsts = self.starts[numbers]
        lengths = self.starts[numbers + 1] - firsts
        starts = np.append(0, np.cumsum(lengths))
        kept = np.repeat(firsts - starts[:-1], lengths) + np.arange(starts[-1])
        shape = len(numbers), self.dim
        return replace(self, shape=shape, starts=starts, columns=self.columns[kept], values=self.values[kept])

    def without_zeros(self) -> "SparseMatrix":
        return self.where(self.values)

    def where(self, mask: Array) -> "SparseMatrix":
        """Keep the entries that are not zero in `mask`."""
        kept = np.flatnonzero(mask)
        return replace(
            self, starts=kept.searchsorted(self.starts), columns=self.columns[kept], values=self.values[kept]
        )

    def _row_of(self, entry: int) -> int:
        return int(np.searchsorted(self.starts, entry, side="right")) - 1

    def refuse_non_finite(self) -> None:
        if not (finite := np.isfinite(self.values)).all():
            raise ValueError(f"row {self._row_of(int(finite.argmin()))} of {self.name} holds NaN or inf")

    def refuse_first(self, is_bad: Array, rule: str) -> None:
        """Name the first entry that a mask marks."""
        entry = int(is_bad.argmax())
        place = f"{self.name}[{self._row_of(entry)}, {self.columns[entry]}]"
        raise ValueError(f"{place} is {self.values[entry]}, and must be {rule}")


def is_sparse(value: object) -> bool:
    scipy = sys.modules.get("scipy.sparse")
    return isinstance(value, SparseMatrix) or bool(scipy and scipy.issparse(value))


def _of_scipy(name: str, csr: Any) -> SparseMatrix:
    return SparseMatrix(name, csr.shape, csr.indptr, csr.indices[: csr.nnz], csr.data[: csr.nnz])


def sparse_matrix(name: str, value: Any, *, may_be_row: bool = False) -> SparseMatrix:
    """Read a sparse matrix as SciPy does, with duplicates summed. A dense one loses its zeros."""
    if isinstance(value, SparseMatrix):
        return value
    given: Any = value if is_sparse(value) else np.asarray(real_array(name, value))
    if given.ndim != 2 and not (may_be_row and given.ndim == 1):
        raise ValueError(f"{name} must be 2-D, with one vector a row, got shape {given.shape}")
    if not is_sparse(given):
        return SparseMatrix.of_dense(name, given)
    if given.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, got dtype {given.dtype}")
    matrix = _of_scipy(name, (given.reshape(1, -1) if given.ndim == 1 else given).tocsr())
    # A new object is asked, because the user's may have a stale answer, and would keep ours.
    return replace(
        matrix if matrix.as_scipy().has_canonical_format else _canonical(matrix), shape=given.shape
    )


def _canonical(matrix: SparseMatrix) -> SparseMatrix:
    """scikit-learn's vectorizers leave columns unsorted, so this is on the usual path."""
    starts, columns, values = (
        matrix.starts.copy(),
        np.empty_like(matrix.columns),
        np.empty_like(matrix.values),
    )

    def sort(rows: slice) -> None:
        entries, bounds = slice(starts[rows.start], starts[rows.stop]), starts[rows.start : rows.stop + 1]
        copies = matrix.columns[entries].copy(), matrix.values[entries].copy()
        (part := SparseMatrix("", matrix.shape, bounds - bounds[0], *copies).as_scipy()).sort_indices()
        columns[entries], values[entries] = part.indices, part.data

    in_parallel(sort, matrix.count, columns.nbytes)
    ordered = SparseMatrix("", matrix.shape, starts, columns, values).as_scipy()
    ordered.has_sorted_indices = True
    ordered.sum_duplicates()
    return _of_scipy(matrix.name, ordered)


def dense_or_sparse(name: str, value: ArrayLike) -> AnyArray | SparseMatrix:
    return sparse_matrix(name, value) if is_sparse(value) else real_matrix(name, value)
