"""Telling when float32, or an offset that an index subtracts, would blur rows together."""

from collections.abc import Callable

import numpy as np

from ...inputs.arrays import AnyArray, narrow
from ...inputs.float32_conversion import Shift, fits_float32, is_wide, row_blocks
from ...inputs.rounding import FLOAT64_WHOLE, are_merged
from ...inputs.rows import Rows
from ...runtime.host import Array
from ..codecs.base import Codec

# Embeddings have many small values, so float32 moves each by under a millionth, and they lie far apart.
_LEAST_EMBEDDING_DIM = 16
_LARGEST_EMBEDDING_VALUE = 32
_LEAST_EMBEDDING_SPREAD = 2.0**-8  # as a share of their largest value
_SAMPLED_ROWS, _LEAST_JUDGED_ROWS = 32, 8
# A narrower type should have this many steps across the rows' spread.
_LEAST_STEPS = 256
# Few rows understate the spread of those to come.
# One row shows none, and is shifted only past float16's range.
_LEAST_SPREAD_OF_FEW, _UNSEEN_SPREAD = 64, 2**14 - 8
# A shift may cost a value this many times the storage's own rounding.
_TOLERATED_ROUNDINGS = 8
# An export must leave this share of the distinct rows distinct, and move values by at most this share of the
# widest column's spread.
_DISTINCT_SHARE, _MOVED_SHARE = 0.99, 1 / 16


def float32_blurs(vectors: AnyArray, stored: Callable[[], Array] | None = None) -> bool:
    """Tell whether float32 would change some of these vectors, which do not look like embeddings.

    For rows that are to be added, `stored` gives a few of those in the index, and only a sample is judged.
    """
    if not (isinstance(vectors, np.ndarray) and is_wide(vectors) and vectors.size):
        return False
    rows = np.atleast_2d(vectors)
    return not (_are_embeddings(rows, stored) or fits_float32(rows))


def _are_embeddings(rows: Array, stored: Callable[[], Array] | None) -> bool:
    if rows.shape[1] < _LEAST_EMBEDDING_DIM or rows.dtype.kind != "f":
        return False
    judged = _sample(rows) if stored else rows
    is_small = bool(max(judged.max(), -judged.min()) < _LARGEST_EMBEDDING_VALUE)
    return is_small and not (stored and _are_close(judged, stored()))


class BlurredError(Exception):
    """Rows that `float32_blurs` did not sample need float64, so the addition must start again."""


def check_unsampled(source: Rows, part: range, peaks: Array) -> None:
    """Raise `BlurredError` if some rows need float64 after all. The device's `peaks` show which to read."""
    large = part.start + np.flatnonzero(peaks >= _LARGEST_EMBEDDING_VALUE)
    if len(large) and (is_wide(source.array) or source.transform):
        rows = np.atleast_2d(source.array)[large[0] : large[-1] + 1]
        if not fits_float32(source.transform(rows) if source.transform else rows):
            raise BlurredError


def _are_close(sample: Array, stored: Array) -> bool:
    """Tell whether new rows lie so close to each other, or to the stored ones, that rounding would show."""
    with np.errstate(all="ignore"):
        spread = _spread(np.vstack([stored, sample.astype(np.float32)])) or _spread(sample)
        if 0 < spread < _LEAST_EMBEDDING_SPREAD * np.abs(sample).max():
            return True
        return len(sample) >= _LEAST_JUDGED_ROWS and bool(are_merged(sample.T.copy()).any())


def first_shift(vectors: Array, codec: Codec) -> Shift | None:
    """Give the offset that an index's first rows share, if it is so large that `codec` would blur them."""
    rows, least = np.atleast_2d(vectors), FLOAT64_WHOLE
    if not codec.encoding.is_wide:
        spread = _spread(_sample(rows)) or _UNSEEN_SPREAD
        spread = spread if len(rows) >= _SAMPLED_ROWS else max(spread, _LEAST_SPREAD_OF_FEW)
        least = spread / _LEAST_STEPS / codec.epsilon
    is_large = np.abs(rows[0].astype(np.float64)) >= least
    return Shift.common_to([np.where(is_large, rows, 0)]) if is_large.any() else None


def _sample(rows: Array) -> Array:
    return rows[:: max(len(rows) // _SAMPLED_ROWS, 1)].astype(np.float64)


def _spread(rows: Array) -> float:
    """Give the range of the widest column."""
    with np.errstate(all="ignore"):
        return float(np.ptp(rows, axis=0).max())


def unshifted(stored: Array, shift: Shift | None) -> Array:
    return np.asarray(stored + shift.origin.astype(np.float64)) if shift else stored


def for_export(exact: Array) -> Array:
    """Round float64 rows to float32, which is all that other libraries hold, unless that merges them."""
    rounded = narrow("the index", exact)
    before, after = (len({row.tobytes() for row in rows}) for rows in (exact, rounded))
    spread = _spread(exact) if len(exact) else 0
    if after < _DISTINCT_SHARE * before or np.abs(rounded - exact).max(initial=0) > _MOVED_SHARE * spread > 0:
        raise ValueError(
            f"the index's rows lie close together at up to {np.abs(exact).max():.6g} from the origin, "
            "where float32 cannot keep them apart; subtract that offset from the rows, and build again"
        )
    return rounded


def first_stray(shift: Shift, vectors: Array, codec: Codec) -> tuple[int, int] | None:
    """Find the row and column of a value that is too far from the shift to keep its precision."""
    first, least = 0, max(codec.values.smallest, float(np.finfo(np.float32).smallest_normal))
    for block in row_blocks(np.atleast_2d(vectors)):
        with np.errstate(all="ignore"):
            values = block.astype(np.float64)
            error = np.abs(unshifted(codec.rounded(shift(block)), shift) - values)
            strays = error > _TOLERATED_ROUNDINGS * codec.epsilon * (np.abs(values) / 2 + least)
        for row, column in np.argwhere(strays & (shift.origin != 0))[:1]:
            return first + int(row), int(column)
        first += len(block)
    return None
