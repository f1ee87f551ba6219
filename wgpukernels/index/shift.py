"""The shift that an index subtracts from wide rows, so that its storage keeps their differences."""

import numpy as np

from ..inputs.arrays import AnyArray, narrow
from ..inputs.chunk import FLOAT32
from ..inputs.float32_conversion import Shift, is_wide, row_blocks
from ..runtime.host import Array
from ..runtime.limits import split
from .codecs import Codec, Codecs

# Fewer rows say little about the spread of those to come.
_REPRESENTATIVE_ROWS = 32
# With few rows, only a large column that varies by no more than this share counts as an offset.
_STEADY_SHARE = 2.0**-6
# A shift may cost a value this many times the storage's own rounding.
_TOLERATED_ROUNDINGS = 8
# Giving up a shift may move stored values by this share of their widest column's spread.
_TOLERATED_SHARE = 1 / 16
# It must also leave this share of the distinct rows distinct.
_DISTINCT_SHARE = 0.99
_UNSHIFTED_VALUES = 1 << 22  # at a time


def shift_of(origin: Array) -> Shift | None:
    return Shift(origin) if origin.any() else None


def origin_of(shift: Shift | None, dim: int) -> Array:
    return shift.origin if shift else np.zeros(dim)


def first_shift(vectors: AnyArray, codecs: Codecs) -> Shift | None:
    if not is_wide(vectors) or not vectors.size:
        return None
    rows, codec = np.atleast_2d(vectors), codecs.finest
    many, large = len(rows) >= _REPRESENTATIVE_ROWS, np.abs(rows[0].astype(np.float64)) >= codec.large_offset
    # Wide storage needs a shift only for integers that it would round, and for values too large to square.
    # Quantized rows have their axis for an offset that float32 can hold, but a float16 copy has none.
    if many and not (codec.encoding.is_wide or (codecs.stored.quantizes and codec.encoding == FLOAT32)):
        return Shift.common_to([rows])
    if not large.any():
        return None
    offsets = [np.where(large, rows, 0)]
    return Shift.common_to(offsets) if many else Shift.common_to(offsets, _STEADY_SHARE)


def stray_columns(shift: Shift, vectors: Array, codec: Codec) -> dict[int, int]:
    """Find the columns where shifting would cost a value its precision, each with the first such row."""
    columns = np.flatnonzero(shift.origin)
    least_spacing = max(codec.values.smallest, float(np.finfo(np.float32).smallest_normal)) * codec.epsilon
    found, first = dict[int, int](), 0
    for block in row_blocks(np.atleast_2d(vectors)):
        with np.errstate(all="ignore"):
            shifted = shift(block)
            if codec.encoding.is_wide:  # the subtraction itself rounds, unless it cancels
                degraded = np.abs(shifted[:, columns]) > np.abs(shift.origin[columns]) / 2
            else:
                rounding = np.abs(block[:, columns].astype(np.float64)) * codec.epsilon / 2 + least_spacing
                error = np.abs(codec.rounded(shifted) - shifted)[:, columns]
                degraded = error > _TOLERATED_ROUNDINGS * rounding
        for at in np.flatnonzero(degraded.any(axis=0)):
            found.setdefault(int(columns[at]), first + int(degraded[:, at].argmax()))
        first += len(block)
    return found


def unshift(
    stored: Array, live: Array, shift: Shift, stray_rows: dict[int, int], codec: Codec
) -> Shift | None:
    """Put the offset of the stray columns back into the `stored` rows, and give the rest of the shift."""
    columns, origin, before = list(stray_rows), shift.origin.copy(), stored[live]
    moved = np.zeros(len(origin))
    for part in split(range(len(stored)), _UNSHIFTED_VALUES // len(origin)):
        rows = slice(part.start, part.stop)
        exact = stored[rows].astype(np.float64)
        exact[:, columns] += origin[columns]
        with np.errstate(all="ignore"):
            stored[rows] = codec.rounded(exact)
            moved = np.maximum(moved, np.abs(stored[rows] - exact)[live[rows]].max(axis=0, initial=0))
    stored[~live & np.isinf(stored).any(axis=1)] = 0
    if np.isinf(moved).any() or _is_blurred(before, stored[live], moved.max()):
        column = columns[moved[columns].argmax()]
        raise ValueError(
            f"row {stray_rows[column]} of x is far from {origin[column]} in column {column}, where the "
            f"index's rows lie close to that; {codec.name} cannot keep both apart, "
            "so use another index for it"
        )
    origin[columns] = 0
    return shift_of(origin)


def restored(stored: Array, origin: Array) -> Array:
    """Put the whole offset back in float32, unless that would blur the rows together."""
    exact = stored + origin.astype(np.float64)
    rounded = narrow("the index", exact)
    if _is_blurred(stored, rounded, np.abs(rounded - exact).max(initial=0)):
        raise ValueError(
            f"the index's rows lie close together at up to {np.abs(exact).max():.6g} from the origin, "
            "where float32 cannot keep them apart; subtract that offset from the rows, and build again"
        )
    return rounded


def _is_blurred(before: Array, after: Array, moved: float) -> bool:
    if len(before) < _REPRESENTATIVE_ROWS or not moved:
        return False
    spread = (before.max(axis=0) - before.min(axis=0).astype(np.float64)).max()
    distinct_before, distinct_after = (len({row.tobytes() for row in rows}) for rows in (before, after))
    return bool(moved > _TOLERATED_SHARE * spread > 0) or distinct_after < _DISTINCT_SHARE * distinct_before
