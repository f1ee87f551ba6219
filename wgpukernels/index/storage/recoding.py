"""Making an index's storage suit the rows that are about to be added. No stored row changes by it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...inputs.arrays import AnyArray
from ...inputs.chunk import FLOAT32
from ...inputs.float32_conversion import Shift, is_wide
from ...inputs.row_checks import MAX_MAGNITUDE
from ...inputs.rows import rows_in
from ..codecs.base import Codec
from ..codecs.table import WIDEST
from ..contents import Contents, Held
from .rounding import first_shift, first_stray, unshifted
from .row_access import decoded_rows
from .vectors import appended, emptied


class Coding(NamedTuple):
    """How an index turns the rows that it is given into records."""

    codec: Codec
    shift: Shift | None

    @classmethod
    def suiting(cls, contents: Contents, new: AnyArray, *, widens: bool = False) -> "Coding":
        """Give the coding for the index's rows together with `new` ones, or refuse those.

        It reads only a sample of them. If the others turn out to need float64, call it again with `widens`.
        """
        rows, shift = contents.rows, contents.shift
        codec = WIDEST if widens or contents.would_blur(new, adding=True) else rows.codec
        finest = rows.finer.codec if rows.finer else codec.number_codec
        if not rows.count:
            # float32 needs no shift: either it holds the rows well, or the user named it and accepts that.
            shifts = contents.named_metric.invariance == "translation" and codec.encoding != FLOAT32
            shift = first_shift(np.asarray(new), finest) if shifts and is_wide(new) else None
        elif shift:
            shift = _kept_shift(contents, shift, first_stray(shift, np.asarray(new), finest), codec)
        return cls(codec.trained(rows, new, shift), shift)

    def rewrites(self, contents: Contents) -> bool:
        """Tell whether the index's records must be made anew for this coding."""
        return not (self.codec.reads_records_of(contents.rows.codec) and self.shift is contents.shift)

    def applied(self, old: Held) -> Held:
        """Give the index in this coding."""
        rows = old.rows
        if not self.rewrites(old):
            return old if self.codec is rows.codec else replace(old, rows=replace(rows, codec=self.codec))
        if not (source := self.codec.converted(rows)):
            values = decoded_rows(replace(rows, finer=None), np.arange(rows.count))
            values = values if self.shift else unshifted(values, old.shift)
            source = rows_in(self.codec.encoding)("the index", values)
        start = replace(emptied(rows, self.codec, rows.count + rows.room), finer=None)
        recoded = replace(appended(start, source, old.table.ids), finer=rows.finer)
        return old.with_recoded(recoded, self.shift)


def _kept_shift(
    contents: Contents, shift: Shift, stray: tuple[int, int] | None, codec: Codec
) -> Shift | None:
    """Give the shift to use from now on, or refuse a `stray` value that lies too far from it.

    The shift is dropped if it is in the way, and `codec` holds the stored rows exactly without it.
    """
    rows, is_huge = contents.rows, np.abs(shift.origin.astype(np.float64)).max() >= MAX_MAGNITUDE
    can_go = codec.ENCODES_ON_HOST and not (rows.finer or (contents.WALKS and is_huge))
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
