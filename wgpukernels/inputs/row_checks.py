"""Refusing bad values by name. A kernel notices most of them, and these functions find the place."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..runtime.host import Array
from ..runtime.limits import split
from .arrays import CHECKED_VALUES, AnyArray, flat_values
from .float32_conversion import is_wide, row_blocks
from .rows import Rows

# Below this, no sum of products over the longest row overflows float32. Shared with wgsl/lib/row_stats.wgsl.
MAX_MAGNITUDE = 2.0**53
# If nothing reaches this, squared differences underflow and every Euclidean distance looks like zero.
MIN_PEAK = 2.0**-38
NON_NEGATIVE = "finite and at least 0"

# A unit query's products with such a row, and the row's inverse norm, stay clear of float32's ends.
_DIRECTION_RANGE = 2.0**100
_FLOAT32 = np.finfo(np.float32)


class ValueRange(NamedTuple):
    """The magnitudes of float32 that a storage type keeps. With 0 and inf, it keeps them all."""

    smallest: float  # below this it loses precision
    largest: float
    overflow: float  # from this on, a value would round past `largest`


def refuse_first(name: str, array: AnyArray, is_bad: Callable[[Array], Array], rule: str) -> None:
    """Name the first value that breaks a rule."""
    for part in split(range(array.size), CHECKED_VALUES):
        values = flat_values(array, slice(part.start, part.stop))
        if (bad := np.flatnonzero(is_bad(values))).size:
            place = ", ".join(map(str, np.unravel_index(part[bad[0]], array.shape)))
            raise ValueError(f"{name}{f'[{place}]' if place else ''} is {values[bad[0]]}, and must be {rule}")


def is_negative_or_not_finite(values: Array) -> Array:
    return np.asarray((values < 0) | ~np.isfinite(values))


def refuse_huge(name: str, array: AnyArray) -> None:
    """For queries that a walk or an estimate takes, since neither rescales them."""
    rule = f"below {MAX_MAGNITUDE:.0e} in magnitude, or its products could overflow float32"
    refuse_first(name, array, lambda some: np.abs(some.astype(np.float64)) >= MAX_MAGNITUDE, rule)


def check_weighted_range(rows: Rows, factors: Array) -> None:
    """Refuse a finite value that its column's factor would take past float32's range."""
    raised = factors > 1
    if not raised.any() or not isinstance(rows.array, np.ndarray):
        return
    limits = _FLOAT32.max / np.where(raised, factors, 1)
    for block in row_blocks(np.atleast_2d(rows.array)):
        peaks = np.fmax(np.fmax.reduce(block), -np.fmin.reduce(block).astype(float))
        for column in np.flatnonzero(raised & (peaks > limits)):
            values = block[:, column]  # the peak may be an inf, which is no overflow
            if (np.isfinite(values) & (np.abs(values) > limits[column])).any():
                raise ValueError(f"column {column} of {rows.name}, once weighted, is past float32's range")


def check_storable(
    source: Rows,
    part: range,
    peaks: Array,
    argument: str,
    storage: str,
    kept: ValueRange,
    *,
    by_direction: bool,
) -> None:
    """Refuse rows that an index cannot store. `peaks` are their largest magnitudes in float32."""
    if (bad := np.flatnonzero(~np.isfinite(peaks))).size:
        raise ValueError(f"row {part[bad[0]]} of {source.name} holds NaN or inf")
    if (bad := np.flatnonzero(peaks >= kept.overflow)).size:
        raise ValueError(
            f"row {part[bad[0]]} of {source.name} holds a value of magnitude {peaks[bad[0]]:.6g}, past "
            f"{storage}'s {kept.largest:,.6g}; scale it down or use {argument}='float32'"
        )
    if not by_direction:
        return
    faint = (peaks > 0) & (peaks < kept.smallest)
    if is_wide(source.array):
        narrowed_away = np.flatnonzero(peaks < _FLOAT32.smallest_normal)
        faint[narrowed_away] = np.atleast_2d(source.array)[part.start + narrowed_away].any(axis=1)
    if faint.any():
        raise ValueError(
            f"row {part[faint.argmax()]} of {source.name} is too small for {storage} to keep its direction; "
            "scale it up"
        )


def check_walkable(peaks: Array, row_name: Callable[[int], str], *, by_direction: bool) -> None:
    """Refuse rows whose distances a walk or an estimate would get wrong, since neither rescales them."""
    limit = _DIRECTION_RANGE if by_direction else MAX_MAGNITUDE
    if (bad := np.flatnonzero(~np.isfinite(peaks))).size:
        raise ValueError(f"{row_name(bad[0])} holds NaN or inf")
    if (bad := np.flatnonzero(peaks >= limit)).size:
        raise ValueError(f"{row_name(bad[0])} holds {peaks[bad[0]]:.3g}; values must be below {limit:.0e}")
    if by_direction and (bad := np.flatnonzero((peaks > 0) & (peaks < 1 / limit))).size:
        raise ValueError(f"{row_name(bad[0])} has no value of {1 / limit:.0e} or more; scale it up")


def check_squarable(peaks: Array, row_name: Callable[[int], str]) -> None:
    """Refuse an index whose largest rows, with these peaks, are all too small to tell apart."""
    if 0 < peaks.max() < MIN_PEAK:
        raise ValueError(
            f"{row_name(int(peaks.argmax()))} has the largest value, {peaks.max():.3g}, "
            "which is too small to square in float32"
        )
