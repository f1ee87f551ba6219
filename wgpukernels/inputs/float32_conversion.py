"""Keeping what a metric needs when float64 and large integers become float32."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from ..runtime.array import DeviceArray
from ..runtime.host import Array, in_blocks, in_parallel
from ..runtime.limits import split
from .arrays import AnyArray
from .rows import Rows, Transform

# The changes to rows that a metric cannot see. Wide input gets them before it is narrowed.
Invariance = Literal[
    "translation",  # adding one row to all the rows
    "row scale",  # multiplying a row by a positive number
    "row scale and offset",  # that, and adding a number to a row
    "relabelling",  # any change that keeps which values are equal, and which are zero
    "truth",  # any change that keeps which values are zero
    "none",
]

_BLOCK_VALUES = 1 << 22
_SAMPLE_ROWS = 32
_FEW_COLUMNS = 16
_COMFORTABLE_EXPONENT = 60


def float32_rows(invariance: Invariance, **arrays: AnyArray) -> list[Rows]:
    """Give the rows of each named operand, changed only in ways that the metric cannot see."""
    transform: Transform | None = None
    if any(is_wide(array) for array in arrays.values()) and all(array.size for array in arrays.values()):
        transform = _ROW_TRANSFORMS.get(invariance)
        if invariance == "relabelling" and any(isinstance(each, DeviceArray) for each in arrays.values()):
            transform = _unmatched_as_nan
    return [Rows(name, array, transform) for name, array in arrays.items()]


def weighted_float32_rows(invariance: Invariance, importance: Array, **arrays: AnyArray) -> list[Rows]:
    """As `float32_rows`, but a column whose `importance` is zero sets no row's scale or offset."""
    if invariance not in ("row scale", "row scale and offset"):
        return float32_rows(invariance, **arrays)
    transform = partial(_weighted_direction, importance, invariance == "row scale and offset")
    return [Rows(name, array, transform) for name, array in arrays.items()]


def is_wide(array: AnyArray) -> bool:
    return not np.can_cast(array.dtype, np.float32)


def row_blocks(array: Array) -> list[Array]:
    parts = split(range(len(array)), _BLOCK_VALUES // array.shape[1])
    return [array[part.start : part.stop] for part in parts]


@dataclass(frozen=True)
class Shift:
    """Subtracts a row that is zero in some columns, and close to every value in the others.

    Such a subtraction is exact, so data that float32 could hold gives the same bits either way.
    """

    origin: Array

    @classmethod
    def common_to(cls, arrays: list[Array]) -> "Shift | None":
        """Take the first row, in the columns where every value but NaN is within a quarter of it."""
        origin = arrays[0][0]
        with np.errstate(all="ignore"):
            centre = origin.astype(np.float64)
        close = np.isfinite(centre) & (centre != 0)

        def rule_out(table: Array, rows: slice) -> None:
            # NumPy is slow at reducing short rows, and picking a few columns makes each one contiguous.
            columns = np.flatnonzero(close) if np.count_nonzero(close) <= _FEW_COLUMNS else slice(None)
            values, middle = table[rows, columns], centre[columns]
            with np.errstate(all="ignore"):
                reach = np.fmax(np.fmax.reduce(values) - middle, middle - np.fmin.reduce(values))
                close[np.arange(len(close))[columns][reach > np.abs(middle) / 4]] = False

        for table in [array[:_SAMPLE_ROWS] for array in arrays] + arrays:  # most data fails on the sample
            in_blocks(partial(rule_out, table), table)
            if not close.any():
                return None
        return cls(np.where(close, origin, np.zeros_like(origin)))

    def __call__(self, rows: Array) -> Array:
        origin = self.origin
        if origin.dtype.kind == "f":
            try:
                with np.errstate(over="raise"):
                    return np.asarray(rows - origin.astype(np.result_type(origin, rows, np.float64)))
            except FloatingPointError:  # such rows are far past float32, and narrowing refuses them
                return rows
        if rows.dtype.kind == "f":
            # float64 holds a 64-bit origin only in two parts.
            low = np.fmod(origin, 2048) if origin.itemsize == 8 else 0
            return np.asarray(rows - (origin - low).astype(np.float64) - low)
        # The int64 difference may wrap, but a small one comes out right.
        rough = rows - origin.astype(np.float64)
        return np.where(np.abs(rough) < 2**62, rows.astype(np.int64) - origin.astype(np.int64), rough)


def _rescale_rows(rows: Array) -> Array:
    """Bring rows that strain float32's range near 1, by a power of two.

    In a row that holds NaN or inf, the other values become their signs.
    """
    if rows.dtype.kind != "f" or not is_wide(rows):
        return rows
    peaks = np.maximum(rows.max(axis=1), -rows.min(axis=1))[:, None]
    exponents = np.frexp(peaks)[1]
    if np.isfinite(peaks).all() and np.abs(exponents).max() < _COMFORTABLE_EXPONENT:
        return rows
    with np.errstate(under="ignore"):
        return np.where(
            np.isfinite(peaks), np.ldexp(rows, -exponents), np.where(np.isinf(rows), rows, np.sign(rows))
        )


def _recentre_rows(rows: Array, column: int = 0) -> Array:
    if not is_wide(rows):
        return rows
    if rows.dtype.kind in "iu":
        below = rows < rows[:, [column]]  # a gap between integers always fits the unsigned type
        gap = np.where(below, rows[:, [column]] - rows, rows - rows[:, [column]]).astype(f"u{rows.itemsize}")
        return np.asarray(np.where(below, -1.0, 1.0) * gap)
    rows = _rescale_rows(rows)
    with np.errstate(invalid="ignore"):
        return _rescale_rows(rows - rows[:, [column]])


def _weighted_direction(importance: Array, centred: bool, rows: Array) -> Array:
    if not is_wide(rows) or not rows.size:
        return rows
    heaviest = int(importance.argmax())
    rows = np.where((importance == 0) & np.isfinite(rows), rows[:, [heaviest]], rows)
    return _recentre_rows(rows, heaviest) if centred else _rescale_rows(rows)


def _survives_narrowing(rows: Array) -> Array:
    with np.errstate(all="ignore"):
        narrowed = rows.astype(np.float32)
        # Both are needed: the first rounds integers to float64, and the second can saturate.
        return np.asarray((narrowed == rows) & (narrowed.astype(rows.dtype) == rows) | np.isnan(narrowed))


def fits_float32(array: AnyArray) -> bool:
    """Tell whether narrowing keeps every value."""
    if isinstance(array, DeviceArray) or not (is_wide(array) and array.size) or is_small_integers(array):
        return True
    rows = np.atleast_2d(array)
    return all(_survives_narrowing(block).all() for block in [rows[:_SAMPLE_ROWS], *row_blocks(rows)])


def is_small_integers(array: AnyArray) -> bool:
    """Tell whether it holds only integers that float32 has with no gaps between them."""
    if isinstance(array, DeviceArray) or array.dtype.kind not in "iu":
        return False
    rows, small = np.atleast_2d(array), []

    def check(some: slice) -> None:
        small.append(rows[some].min(initial=0) >= -(2**24) and rows[some].max(initial=0) <= 2**24)

    check(slice(_SAMPLE_ROWS))
    if all(small):
        in_parallel(check, len(rows), rows.nbytes)
    return all(small)


def _unmatched_as_nan(rows: Array) -> Array:
    """The other operand is float32, so a value that float32 lacks equals nothing."""
    return np.where(_survives_narrowing(rows), rows, np.nan)


_ROW_TRANSFORMS: dict[Invariance, Transform] = {
    "row scale": _rescale_rows,
    "row scale and offset": _recentre_rows,
    "truth": lambda rows: rows != 0,
}
