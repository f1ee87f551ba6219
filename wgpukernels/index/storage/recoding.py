"""Making an index's storage suit the rows that are about to be added. No stored row changes by it."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...inputs.arrays import AnyArray
from ...inputs.chunk import FLOAT32, LONG_TRAILER, SHORT_TRAILER
from ...inputs.float32_conversion import Shift, is_wide
from ...inputs.row_checks import MAX_MAGNITUDE
from ...inputs.rows import Rows, RowSource, rows_in
from ...runtime.host import Array
from ..codecs.axes import FIRST_ROWS, MOST_AXES, History, Sample, as_axis
from ..codecs.rotation import CrossedRows, Rotation
from ..codecs.table import WIDEST, Codec
from ..contents import Contents, Held
from .rounding import first_shift, first_stray, unshifted
from .row_access import decoded_rows, reaches, used_axes
from .stored import StoredRows
from .vectors import appended, emptied

# For the first axis, and to see whether a later addition needs another.
_SAMPLED_VALUES, _LATER_SAMPLED_ROWS = 1 << 20, 100


class Coding(NamedTuple):
    """How an index turns the rows that it is given into records."""

    codec: Codec
    shift: Shift | None
    rotation: Rotation | None
    history: History | None

    @classmethod
    def suiting(cls, contents: Contents, new: AnyArray, *, widens: bool = False) -> "Coding":
        """Give the coding for the index's rows together with `new` ones, or refuse those.

        It reads only a sample of them, so it is told if the rest showed that the index `widens`.
        """
        rows, shift = contents.rows, contents.shift
        codec = WIDEST if widens or contents.would_blur(new, adding=True) else rows.codec
        finest = rows.finer.codec if rows.finer else codec.before_quantizing
        if not rows.count:
            # Plain float32 either keeps the rows, or was asked to round them.
            shifts = contents.named_metric.invariance == "translation" and codec.encoding != FLOAT32
            shift = first_shift(np.asarray(new), finest) if shifts and is_wide(new) else None
        elif shift:
            shift = _kept_shift(contents, shift, first_stray(shift, np.asarray(new), finest), codec)
        if not (rows.rotation and rows.history):
            return cls(codec, shift, None, None)
        source = Rows("x", np.asarray(new) if shift else new, shift)
        is_young = len(rows.history.first_rows) == rows.count
        axes, history = _first_axis(rows, source) if is_young else _later_axes(rows, source)
        rotation = rows.rotation if axes is rows.rotation.axes else replace(rows.rotation, axes=axes)
        trailer_words = LONG_TRAILER if len(axes) > 1 else SHORT_TRAILER
        return cls(codec.with_trailer(trailer_words), shift, rotation, history)

    def rewrites(self, contents: Contents) -> bool:
        """Tell whether the index's records must be made anew for it."""
        rows = contents.rows
        is_same = self.codec.encoding == rows.codec.encoding and self.rotation is rows.rotation
        return not (is_same and self.shift is contents.shift)

    def applied(self, old: Held) -> Held:
        """Give the index in this coding."""
        rows = old.rows
        if not self.rewrites(old):
            return replace(old, rows=replace(rows, history=self.history)) if self.history else old
        source: RowSource
        if rows.count and self.rotation and len(self.rotation.axes) > 1:
            source = CrossedRows(
                rows if rows.storage.is_intact or not rows.host else rows.host, self.rotation
            )
        else:
            values = decoded_rows(replace(rows, finer=None), np.arange(rows.count))
            values = values if self.shift else unshifted(values, old.shift)
            source = rows_in(self.codec.encoding)("the index", values)
        start = replace(
            emptied(rows, self.codec, rows.count + rows.room),
            finer=None,
            rotation=self.rotation,
            history=self.history,
        )
        recoded = replace(appended(start, source, old.table.ids), finer=rows.finer)
        return old.with_recoded(recoded, self.shift)


def _kept_shift(
    contents: Contents, shift: Shift, stray: tuple[int, int] | None, codec: Codec
) -> Shift | None:
    """Give the shift up if it is in the way, and `codec` holds the stored rows exactly without it."""
    rows, is_huge = contents.rows, np.abs(shift.origin.astype(np.float64)).max() >= MAX_MAGNITUDE
    can_go = not (codec.quantizes or rows.finer or (contents.WALKS and is_huge))
    if can_go and (stray or codec is not rows.codec):
        stored = decoded_rows(rows, np.arange(rows.count))
        with np.errstate(over="ignore"):
            if np.array_equal(shift(codec.rounded(unshifted(stored, shift))), stored):
                return None
    if stray:
        row, column = stray
        raise ValueError(
            f"row {row} of x is far from {shift.origin[column]} in column {column}, where the index's rows "
            f"lie close to that; {codec.name} cannot keep both apart, so use another index for it"
        )
    return shift


def _first_axis(rows: StoredRows, new: Rows) -> tuple[Array, History]:
    """Fit one axis, for an index that still has all its rows as they came."""
    assert rows.rotation and rows.history
    first_rows, some = rows.history.first_rows, new.sample(max(_SAMPLED_VALUES // new.dim, FIRST_ROWS))
    if new.count < FIRST_ROWS:
        some = np.vstack([first_rows, some])
        first_rows = some if len(some) < FIRST_ROWS else first_rows
    sample = Sample.of(some, len(some), by_direction=rows.rotation.by_direction)
    axes = as_axis(sample.units.sum(axis=0))[None]
    return axes, rows.history._replace(first_rows=first_rows).restarted(sample, axes, 1)


def _later_axes(rows: StoredRows, new: Rows) -> tuple[Array, History]:
    """Add an axis if the new rows need one, in a place that no stored row refers to."""
    assert rows.rotation and rows.history
    axes, history = rows.rotation.axes, rows.history
    sample = Sample.of(new.sample(_LATER_SAMPLED_ROWS), new.count, by_direction=rows.rotation.by_direction)
    history, axis = history.following(sample, axes, rows.count)
    if axis is None:
        return axes, history
    if not (axes.any() or reaches(rows, math.ulp(0))):  # rows of zeros suit any axis
        return axis[None], history.restarted(sample, axis[None], 1)
    used = used_axes(rows)
    if len(used) < MOST_AXES:
        kept, axes = axes[used], np.zeros((MOST_AXES, new.dim), np.float32)
        axes[used], axes[np.setdiff1d(np.arange(MOST_AXES), used)[0]] = kept, axis
    return axes, history.restarted(sample, axes, min(len(used) + 1, MOST_AXES))
