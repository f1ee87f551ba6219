"""Rows scaled to norm 1 in float64, whose squared distances are twice their cosine distances.

A cosine distance from a product is only within a fixed error, which can be all of a small one. Differences of
these rows keep a relative error. A row with no direction is put on an axis of its own, so that it is at
cosine distance 1 from those that have one.
"""

from dataclasses import replace

import numpy as np

from ..inputs.sparse import SparseMatrix
from ..runtime.host import Array


def dense_directions(rows: Array, weights: Array | None, *, centred: bool) -> Array:
    """Give the rows at norm 1, with that further axis. If `centred`, each first loses its mean."""
    values = np.asarray(rows, np.float64)
    if centred:
        values = values - values[:, :1]  # so that a constant row becomes exactly zero
        values -= np.average(values, axis=1, weights=weights)[:, None]
    if weights is not None:
        values = values * np.sqrt(weights)
    peaks = np.abs(values).max(axis=1, initial=0, keepdims=True)
    values = np.hstack([values / np.where(peaks, peaks, 1), peaks == 0])
    return np.asarray(values / np.linalg.norm(values, axis=1, keepdims=True))


def sparse_directions(matrix: SparseMatrix) -> SparseMatrix:
    """Give sparse rows at norm 1, with that further axis."""
    matrix = matrix.without_zeros()
    is_empty = np.diff(matrix.starts) == 0
    places, starts = matrix.starts[:-1][is_empty], matrix.starts + np.append(0, np.cumsum(is_empty))
    values = np.insert(matrix.values.astype(np.float64), places, 1)
    values /= np.repeat(np.hypot.reduceat(np.abs(values), starts[:-1]), np.diff(starts))
    columns = np.insert(matrix.columns.astype(np.int64), places, matrix.dim)
    return replace(
        matrix, shape=(matrix.count, matrix.dim + 1), starts=starts, columns=columns, values=values
    )
