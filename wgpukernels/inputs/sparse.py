"""SciPy's sparse matrices, as rows of sorted and distinct columns. SciPy is imported only by who has one."""

import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..runtime.host import Array, in_parallel
from .arrays import AnyArray, real_array, real_matrix


def is_sparse(value: object) -> bool:
    scipy = sys.modules.get("scipy.sparse")
    return bool(scipy and scipy.issparse(value))


class SparseMatrix(NamedTuple):
    """Row i has the entries from `starts[i]` up to `starts[i + 1]`. They may be the user's own arrays."""

    name: str
    shape: tuple[int, ...]  # a single row may have one axis
    starts: Array
    columns: Array
    values: Array

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.starts) - 1

    @property
    def dim(self) -> int:
        return self.shape[-1]

    def as_scipy(self) -> Any:
        return _csr((self.values, self.columns, self.starts), shape=(self.count, self.dim))

    def row_of(self, entry: int) -> int:
        return int(np.searchsorted(self.starts, entry, side="right")) - 1

    def refuse_non_finite(self) -> None:
        if not (finite := np.isfinite(self.values)).all():
            raise ValueError(f"row {self.row_of(int(finite.argmin()))} of {self.name} holds NaN or inf")

    def refuse_first(self, is_bad: Array, rule: str) -> None:
        """Name the first entry that a mask marks."""
        entry = int(is_bad.argmax())
        place = f"{self.name}[{self.row_of(entry)}, {self.columns[entry]}]"
        raise ValueError(f"{place} is {self.values[entry]}, and must be {rule}")

    def without_zeros(self) -> "SparseMatrix":
        (matrix := self.as_scipy().copy()).eliminate_zeros()
        return of_scipy(self.name, self.shape, matrix)


def _csr(*arguments: Any, **options: Any) -> Any:
    return sys.modules["scipy.sparse"].csr_array(*arguments, **options)


def of_scipy(name: str, shape: tuple[int, ...], matrix: Any) -> SparseMatrix:
    return SparseMatrix(name, shape, matrix.indptr, matrix.indices[: matrix.nnz], matrix.data[: matrix.nnz])


def sparse_matrix(name: str, value: Any, *, may_be_row: bool = False) -> SparseMatrix:
    """Read a sparse matrix as SciPy does, with duplicates summed. A dense one loses its zeros."""
    given = value if is_sparse(value) else np.asarray(real_array(name, value))
    if given.ndim != 2 and not (may_be_row and given.ndim == 1):
        raise ValueError(f"{name} must be 2-D, with one vector a row, got shape {given.shape}")
    if given.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, got dtype {given.dtype}")
    rows: Any = given.reshape(1, -1) if given.ndim == 1 else given
    if not is_sparse(rows):  # SciPy takes neither float16 nor the other byte order
        rows = _csr(
            rows.astype(np.result_type(rows, np.int8 if rows.dtype.kind != "f" else np.float32), copy=False)
        )
    matrix = of_scipy(name, given.shape, rows.tocsr())
    # A new object, because the user's may have a stale flag, and would be given ours.
    return matrix if matrix.as_scipy().has_canonical_format else _canonical(matrix)


def _canonical(matrix: SparseMatrix) -> SparseMatrix:
    """scikit-learn's vectorizers leave columns unsorted, so this is on the usual path."""
    whole, starts = matrix.as_scipy(), matrix.starts
    columns, values = np.empty_like(matrix.columns), np.empty_like(matrix.values)

    def sort(rows: slice) -> None:
        (part := whole[rows].copy()).sort_indices()
        entries = slice(starts[rows.start], starts[rows.stop])
        columns[entries], values[entries] = part.indices, part.data

    in_parallel(sort, matrix.count, columns.nbytes)
    (
        ordered := matrix._replace(starts=starts.copy(), columns=columns, values=values).as_scipy()
    ).sum_duplicates()
    return of_scipy(matrix.name, matrix.shape, ordered)


def dense_or_sparse(name: str, value: ArrayLike) -> AnyArray | SparseMatrix:
    return sparse_matrix(name, value) if is_sparse(value) else real_matrix(name, value)
