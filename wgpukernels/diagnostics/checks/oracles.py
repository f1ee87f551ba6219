"""Sample rows, formulas in float64, and errors against them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...inputs.sparse import SparseMatrix
from ...runtime.host import Array

TOLERANCE = 1e-5


def cosine(a: Array, b: Array) -> Any:
    return 1 - (a * b).sum(-1) / np.sqrt((a * a).sum(-1) * (b * b).sum(-1))


def minkowski(p: float, a: Array, b: Array) -> Any:
    return np.linalg.norm(a - b, p, axis=-1)


def _jensen_shannon(a: Array, b: Array) -> Any:
    p, q = (np.maximum(rows / rows.sum(-1, keepdims=True), 1e-300) for rows in (a, b))
    return np.sqrt((p * np.log(2 * p / (p + q)) + q * np.log(2 * q / (p + q))).sum(-1) / 2)


FORMULAS: dict[str, Callable[[Array, Array], Any]] = {
    "euclidean": partial(minkowski, 2),
    "sqeuclidean": lambda a, b: ((a - b) ** 2).sum(-1),
    "cityblock": partial(minkowski, 1),
    "chebyshev": partial(minkowski, np.inf),
    "cosine": cosine,
    "correlation": lambda a, b: cosine(a - a.mean(-1, keepdims=True), b - b.mean(-1, keepdims=True)),
    "hamming": lambda a, b: (a != b).mean(-1),
    "jaccard": lambda a, b: ((a != 0) ^ (b != 0)).sum(-1) / ((a != 0) | (b != 0)).sum(-1),
    "dot": lambda a, b: -(a * b).sum(-1),
    "braycurtis": lambda a, b: np.abs(a - b).sum(-1) / np.abs(a + b).sum(-1),
    "canberra": lambda a, b: (np.abs(a - b) / np.maximum(np.abs(a) + np.abs(b), 1e-300)).sum(-1),
    "jensenshannon": _jensen_shannon,
}


class Check(NamedTuple):
    name: str
    measure: Callable[[], float]
    limit: float = TOLERANCE


def points(rows: int, seed: int, scale: float = 1.0) -> Array:
    """Sizes that end inside a tile, with zeros for the equality metrics."""
    return (np.maximum(np.random.default_rng(seed).standard_normal((rows, 203)), 0) * scale).astype(
        np.float32
    )


def far_apart(rows: int, dim: int) -> Array:
    """Two clusters, in each of which float32 would make all rows one."""
    return np.asarray(points(rows, 26)[:, :dim] + (-1.0) ** np.arange(rows)[:, None] * 1e9)


def all_pairs(formula: Callable[[Array, Array], Any], a: Array, b: Array) -> Array:
    return np.asarray(formula(a.astype(np.float64)[:, None], b.astype(np.float64)[None]))


def error_of(got: Any, expected: Array, floor: float = 1.0) -> float:
    """Relative above `floor`, and absolute below it."""
    return float((np.abs(np.asarray(got) - expected) / np.maximum(np.abs(expected), floor)).max())


class _Sparse(SparseMatrix):
    """It needs no SciPy."""

    def transposed(self) -> SparseMatrix:
        return SparseMatrix.of_dense(self.name, self.to_dense().T)


def as_sparse(dense: Array) -> Any:
    return _Sparse.of_dense("x", dense)
