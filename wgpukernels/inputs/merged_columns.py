"""Finding a column that narrowing to float32 would flatten, from a sample of bounded size."""

import math

import numpy as np

from ..runtime.host import Array
from ..runtime.limits import ceil_div

_MOST_COLUMNS = 4096
# A glance at a few rows clears ordinary columns: no two of their values are within this share of each other.
_GLANCED_ROWS, _CLOSE_SHARE = 16, 2.0**-14
_SAMPLED_ROWS = 1024
# Floats that differ by less than this share of their column's largest differ only by float64's rounding.
_NOISE_SHARE = 2.0**-48


def merged_column(array: Array) -> int | None:
    """Find a column where float32 closes most gaps between sorted values. A 1-D array is one column."""
    if array.size < 2 or np.can_cast(array.dtype, np.float32):
        return None
    table = array[:, None] if array.ndim == 1 else array
    columns = np.arange(0, table.shape[-1], ceil_div(table.shape[-1], _MOST_COLUMNS))
    with np.errstate(all="ignore"):
        values, apart = _sorted_sample(table, _GLANCED_ROWS, columns)
        reach = np.abs(values[1:]) * _CLOSE_SHARE + np.finfo(np.float32).smallest_normal
        columns = columns[(apart & (values[1:] - values[:-1] <= reach)).any(axis=0)]
        if not len(columns):
            return None
        values, apart = _sorted_sample(table, _SAMPLED_ROWS, columns)
        narrowed = values.astype(np.float32)
    merged = columns[2 * (apart & (narrowed[1:] == narrowed[:-1])).sum(axis=0) > apart.sum(axis=0)]
    return int(merged[0]) if len(merged) else None


def _sorted_sample(table: Array, most: int, columns: Array) -> tuple[Array, Array]:
    """Sort each column of evenly spaced rows, as float64. Also tell which values differ from the next."""
    count = math.prod(table.shape[:-1])
    rows = np.arange(min(most, count)) * count // min(most, count)
    sample = np.sort(table[*np.unravel_index(rows[:, None], table.shape[:-1]), columns], axis=0)
    values = sample.astype(np.float64, copy=False)
    if sample.dtype.kind != "f":
        return values, sample[1:] != sample[:-1]
    peaks = np.abs(values).max(axis=0, where=np.isfinite(values), initial=0)
    return values, values[1:] - values[:-1] > peaks * _NOISE_SHARE
