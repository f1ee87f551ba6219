"""Refusing an array that float32 would spoil, while ordinary float64 data is rounded to it.

Random values merge here and there too, if there are enough of them. So a column is spoilt only if

- it holds whole numbers, and float32 changes one: ids, counts, times in seconds;
- most of it is near one value past 2**24, and float32 merges any two there: times with fractions; or
- float32 merges most of its values, and leaves only a few: coordinates far from their origin.

The first two are judged on every value. A sample chooses the columns to judge for the third.
"""

import math
from collections.abc import Iterator

import numpy as np

from ..runtime.host import Array
from ..runtime.limits import split
from .places import Place

# Up to these, float32 and float64 hold every whole number.
_FLOAT32_WHOLE, FLOAT64_WHOLE = 2.0**24, 2.0**53
_FEW_VALUES = 2048
# Floats that differ by less than this share of their column's largest differ only by float64's rounding.
_NOISE_SHARE = 2.0**-48
_BLOCK_VALUES = 1 << 20
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_ROUND_ANYWAY = "dtype='float32' to round them"


def has_large(narrowed: Array) -> bool:
    """Tell whether float32 values may reach the magnitudes where it skips whole numbers."""
    # A NaN counts too, as it may hide one, and skipping it would take several times as long.
    return not -_FLOAT32_WHOLE < narrowed.min(initial=0) <= narrowed.max(initial=0) < _FLOAT32_WHOLE


def refuse_spoilt(name: str, array: Array, *, large: bool) -> None:
    """Name a column that float32 would spoil. A 1-D array is one column. `large` is from `has_large`."""
    table = array if array.ndim > 1 else array.reshape(-1, 1)
    with np.errstate(all="ignore"):
        columns = _large_columns(table) if large else np.empty(0, np.intp)
        for some, values in _blocks(table, columns):
            if (changed := _changed_whole_numbers(values)).any():
                column, row = np.unravel_index(changed.argmax(), changed.shape)
                place = (*np.unravel_index(row, table.shape[:-1]), some[column])[: array.ndim]
                raise ValueError(
                    f"{Place(name, place)} is {int(array[place])}, which float32 would change to "
                    f"{int(np.float32(array[place]))}; pass dtype='int64' to keep ids and other integers, "
                    f"or {_ROUND_ANYWAY}, or give the NumPy array to the call itself"
                )
        if array.dtype.kind != "f":
            return
        for some, values in _blocks(table, np.union1d(columns, _crowded_columns(table))):
            if (merged := are_merged(values)).any():
                what = f"column {some[merged.argmax()]} of {name}" if array.ndim > 1 else name
                raise ValueError(
                    f"float32 would merge distinct values in {what}; subtract their offset or rescale them, "
                    f"pass {_ROUND_ANYWAY}, or give the NumPy array to the call itself"
                )


def _large_columns(table: Array) -> Array:
    rows = tuple(range(table.ndim - 1))
    greatest, least = np.fmax.reduce(table, axis=rows), np.fmin.reduce(table, axis=rows)
    return np.flatnonzero((greatest > _FLOAT32_WHOLE) | (least < -_FLOAT32_WHOLE))


def _blocks(table: Array, columns: Array, most: int | None = None) -> Iterator[tuple[Array, Array]]:
    """Give a few of the columns at a time: their numbers, and a row of values for each.

    With `most`, give a sample of that many values, spread so that no period in the data can line up with it.
    """
    count = math.prod(table.shape[:-1])
    places = None
    if most and most < count:
        rows = (np.arange(most) * _GOLDEN_RATIO % 1 * count).astype(np.intp)
        places, count = np.unravel_index(rows[:, None], table.shape[:-1]), most
    for part in split(range(len(columns)), max(_BLOCK_VALUES // count, 1)):
        some = columns[part.start : part.stop]
        values = table[*places, some] if places else table[..., some].reshape(count, -1)
        yield some, np.ascontiguousarray(values.T)


def _changed_whole_numbers(values: Array) -> Array:
    changed: Array = values.astype(np.float32).astype(values.dtype) != values
    if values.dtype.kind != "f":  # some processors saturate the cast back, which hides this one change
        return np.asarray(changed | (values == np.iinfo(values.dtype).max))
    are_whole = ~(values > np.floor(values)).any(axis=1, keepdims=True)
    return np.asarray(changed & are_whole & (np.abs(values) < FLOAT64_WHOLE))


def sorted_gaps(values: Array) -> tuple[Array, Array]:
    """Sort each row in place. Tell which values differ from the next, and which of those float32 merges."""
    values.sort()
    peaks = np.abs(values).max(axis=1, where=np.isfinite(values), initial=0, keepdims=True)
    apart, narrowed = np.diff(values) > peaks * _NOISE_SHARE, values.astype(np.float32)
    return apart, apart & (narrowed[:, 1:] == narrowed[:, :-1])


def _crowded_columns(table: Array) -> Array:
    """Find the columns that may have only a few values in float32. A glance clears ordinary ones."""
    glanced = min(max(table.size // table.shape[-1] // 256, 16), 256)
    close = np.zeros(table.shape[-1], bool)
    for some, values in _blocks(table, np.arange(len(close)), glanced):
        apart, _ = sorted_gaps(values)
        # Some two of the sampled values are this close, if they all lie among a few of float32's.
        reach = np.abs(values[:, 1:]) * (4 * _FEW_VALUES / 2**23 / glanced) + np.finfo(np.float32).tiny
        close[some] = (apart & (np.diff(values) <= reach)).any(axis=1)
    for some, values in _blocks(table, np.flatnonzero(close), 2 * _FEW_VALUES):
        apart, merged = sorted_gaps(values)
        close[some] = (apart & ~merged).sum(axis=1) < _FEW_VALUES
    return np.flatnonzero(close)


def are_merged(values: Array) -> Array:
    """Judge each row of floats by the module's second and third rules."""
    apart, merged = sorted_gaps(values)
    gaps, lost = apart.sum(axis=1), merged.sum(axis=1)
    upper = values[:, 1:]
    far = np.where(merged & (np.abs(upper) > _FLOAT32_WHOLE), upper, np.nan)
    offsets = np.fmax.reduce(far, axis=1, initial=np.nan, keepdims=True)
    near = (apart & (np.abs(upper - offsets) <= np.abs(offsets) / 4)).sum(axis=1)
    return np.asarray((2 * near > gaps) | (2 * lost > gaps) & (gaps - lost < _FEW_VALUES))
