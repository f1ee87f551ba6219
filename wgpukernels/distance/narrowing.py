"""Keeping what a metric needs when float64 and large integers become float32."""

from functools import partial

import numpy as np

from ..arguments import AnyArray, Rows, Transform
from ..runtime.host import Array
from ..runtime.limits import split
from .metrics import Invariance

_BLOCK_VALUES = 1 << 22
_SAMPLE_ROWS = 32
_COMFORTABLE_EXPONENT = 60
_SMALLEST_NORMAL_BITS = 0x00800000


def narrowed_rows(invariance: Invariance, **arrays: AnyArray) -> list[Rows]:
    """Give the rows of each named operand, changed only in ways that the metric cannot see."""
    operands = list(arrays.values())
    transform: Transform | None = None
    if any(_is_wide(array) for array in operands) and all(array.size for array in operands):
        hosts = [array for array in operands if isinstance(array, np.ndarray)]
        if invariance == "translation" and len(hosts) == len(operands):
            transform = _common_shift(hosts)
        elif invariance == "relabelling":
            transform = _relabelling(hosts, all_on_host=len(hosts) == len(operands))
        else:
            transform = _ROW_TRANSFORMS.get(invariance)
    return [Rows(name, array, transform) for name, array in arrays.items()]


def _is_wide(array: AnyArray) -> bool:
    return not np.can_cast(array.dtype, np.float32)


def _blocks(array: Array) -> list[Array]:
    parts = split(range(len(array)), _BLOCK_VALUES // array.shape[1])
    return [array[part.start : part.stop] for part in parts]


def _common_shift(arrays: list[Array]) -> Transform | None:
    """Subtract the first row in those columns where every value but NaN is close to it.

    Such a subtraction is exact, so data that float32 could hold gives the same bits either way.
    """
    origin = arrays[0][0]
    with np.errstate(all="ignore"):
        centre = origin.astype(np.float64)
        reach = np.abs(centre) / 4
        close = np.isfinite(centre) & (centre != 0)
        for part in [array[:_SAMPLE_ROWS] for array in arrays] + arrays:  # most data fails on the sample
            close &= ~(np.fmax.reduce(part) - centre > reach) & ~(centre - np.fmin.reduce(part) > reach)
            if not close.any():
                return None
    integers = all(array.dtype.kind in "biu" for array in arrays)
    exact = np.int64 if integers else np.result_type(*arrays, np.float64)
    shift = np.where(close, origin.astype(exact), 0)
    if not integers:
        return lambda rows: rows - shift
    # uint64 may wrap on its way to int64, but the small difference comes out right.
    return lambda rows: np.where(close, rows.astype(np.int64) - shift, rows)


def _rescale_rows(rows: Array) -> Array:
    """Bring rows that strain float32's range near 1, by a power of two. NaN or inf spoils a whole row."""
    if rows.dtype.kind != "f" or not _is_wide(rows):
        return rows
    peaks = np.maximum(rows.max(axis=1), -rows.min(axis=1))[:, None]
    exponents = np.frexp(peaks)[1]
    if np.isfinite(peaks).all() and np.abs(exponents).max() < _COMFORTABLE_EXPONENT:
        return rows
    with np.errstate(under="ignore"):
        return np.where(np.isfinite(peaks), np.ldexp(rows, -exponents), np.nan)


def _recentre_rows(rows: Array) -> Array:
    if not _is_wide(rows):
        return rows
    if rows.dtype.kind in "iu":
        below = rows < rows[:, :1]  # a gap between integers always fits the unsigned type
        gap = np.where(below, rows[:, :1] - rows, rows - rows[:, :1]).astype(f"u{rows.itemsize}")
        return np.asarray(np.where(below, -1.0, 1.0) * gap)
    rows = _rescale_rows(rows)
    return _rescale_rows(rows - rows[:, :1])


def _survives_narrowing(rows: Array) -> Array:
    with np.errstate(all="ignore"):
        narrowed = rows.astype(np.float32)
        # Both comparisons: the first goes through float64, and the second can saturate.
        return np.asarray((narrowed == rows) & (narrowed.astype(rows.dtype) == rows) | np.isnan(narrowed))


def _relabelling(arrays: list[Array], *, all_on_host: bool) -> Transform | None:
    """Keep unequal values unequal."""
    if all(_survives_narrowing(block).all() for array in arrays for block in _blocks(array)):
        return None
    if not all_on_host:  # the other operand is float32, so a value that float32 lacks equals nothing
        return lambda rows: np.where(_survives_narrowing(rows), rows, np.nan)
    columns = zip(*(array.T for array in arrays), strict=True)
    # NumPy would compare int64 with uint64 as float64.
    common = object if {array.dtype.kind for array in arrays} == {"i", "u"} else None
    return partial(_ranks, [np.unique(np.concatenate(column, dtype=common)) for column in columns])


def _ranks(values_by_column: list[Array], rows: Array) -> Array:
    ranks = np.stack([np.searchsorted(*pair) for pair in zip(values_by_column, rows.T, strict=True)], axis=1)
    labels = (ranks + _SMALLEST_NORMAL_BITS).astype(np.uint32).view(np.float32)
    return np.where(np.isnan(rows), np.float32(np.nan), labels)


_ROW_TRANSFORMS: dict[Invariance, Transform] = {
    "row scale": _rescale_rows,
    "row scale and offset": _recentre_rows,
    "truth": lambda rows: rows != 0,
}
