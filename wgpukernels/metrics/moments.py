"""The float64 statistics of the columns, by which `seuclidean` and `mahalanobis` scale their rows."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ..inputs.arrays import AnyArray
from ..inputs.float32_conversion import row_blocks
from ..runtime.host import Array

_CENTRE_ROWS = 255


def _blocks(arrays: list[Array]) -> Iterator[Array]:
    return (block for array in arrays if array.size for block in row_blocks(array))


def _column_sums(blocks: Iterable[Array], dim: int) -> Array:
    """Add row after row, as SciPy does: rounding decides whether a constant column's variance is zero."""
    total = np.zeros(dim)
    for block in blocks:
        total = np.concatenate([total[None], block], dtype=np.float64).sum(axis=0)
    return total


def _deviations(arrays: list[Array]) -> Iterator[Array]:
    mean = _column_sums(_blocks(arrays), arrays[0].shape[1]) / sum(map(len, arrays))
    return (np.subtract(block, mean, dtype=np.float64, order="C") for block in _blocks(arrays))


def variances(arrays: list[Array]) -> Array:
    """Of the arrays stacked, with ddof=1."""
    with np.errstate(all="ignore"):
        squares = (np.square(block, out=block) for block in _deviations(arrays))
        found = _column_sums(squares, arrays[0].shape[1]) / (sum(map(len, arrays)) - 1)
    if (constant := np.flatnonzero(found == 0)).size:
        warnings.warn(
            f"column {constant[0]} is constant, so every seuclidean distance is NaN; drop it or pass V=",
            RuntimeWarning,
            stacklevel=2,
        )
    return found


def inverse_covariance(arrays: list[Array]) -> Array:
    rows, dim = sum(map(len, arrays)), arrays[0].shape[1]
    if rows <= dim:
        raise ValueError(
            f"the number of observations ({rows}) is too small: the covariance matrix of {dim} columns is "
            f"singular with fewer than {dim + 1}; pass VI="
        )
    with np.errstate(all="ignore"):
        covariance = sum((block.T @ block for block in _deviations(arrays)), np.zeros((dim, dim))) / (
            rows - 1
        )
    try:
        return np.linalg.inv(covariance)
    except np.linalg.LinAlgError:
        constant = np.flatnonzero(covariance.diagonal() == 0)
        cause = f"column {constant[0]} is constant" if len(constant) else "some columns depend on the others"
        raise np.linalg.LinAlgError(f"Singular matrix: {cause}, so the covariance has no inverse") from None


@dataclass(frozen=True)
class Whitening:
    """Maps rows so that (a - b) VI (a - b) is the sum of their squared differences, times `signs`."""

    centre: Array
    basis: Array
    signs: Array

    @classmethod
    def of(cls, inverse: Array, rows: AnyArray) -> "Whitening":
        """Centring on some of `rows` keeps the results small, so that float32 keeps their differences."""
        dim, sample = len(inverse), np.asarray(rows[:_CENTRE_ROWS]).astype(np.float64)
        centre = np.median(np.where(np.isfinite(sample), sample, 0), axis=0) if len(sample) else np.zeros(dim)
        if not np.isfinite(inverse).all():
            return cls(centre, np.full((dim, dim), np.nan), np.full(dim, np.nan))
        # Without this, columns on very different scales would lose the small eigenvalues.
        scales = np.sqrt(np.abs(inverse.diagonal()))
        scales[scales == 0] = 1
        values, vectors = np.linalg.eigh((inverse + inverse.T) / 2 / scales / scales[:, None])
        rounding = dim * np.finfo(np.float64).eps * np.abs(values).max(initial=0)
        signs = np.where(values < -rounding, -1.0, 1.0)
        return cls(centre, scales[:, None] * vectors * np.sqrt(np.maximum(signs * values, 0)), signs)

    def __call__(self, rows: Array) -> Array:
        with np.errstate(invalid="ignore"):
            return np.asarray(np.subtract(rows, self.centre, dtype=np.float64) @ self.basis)
