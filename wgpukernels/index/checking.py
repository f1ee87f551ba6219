"""Refusing rows that an index could not store, or would answer wrongly for."""

from ..inputs.row_checks import MIN_PEAK, check_squarable, check_storable, check_walkable
from ..inputs.rows import Rows
from ..metrics.spec import Family
from ..runtime.host import Array
from .contents import Contents
from .storage.rounding import check_unsampled
from .storage.row_access import reaches


def check_rows(contents: Contents, source: Rows, part: range, peaks: Array) -> None:
    """Check a `part` of the rows that are being added. `peaks` has each one's largest magnitude."""
    stored, metric = contents.rows, contents.named_metric
    codecs, by_direction = stored.codecs, metric.by_direction
    if contents.may_widen:
        check_unsampled(source, part, peaks)

    def row_name(row: int) -> str:
        return f"row {part[row]} of {source.name}"

    def are_all_below(magnitude: float) -> bool:
        return not part.start and 0 < peaks.max() < magnitude and not reaches(stored, magnitude)

    for argument, codec in (("storage", codecs.stored), ("refine", codecs.finer)):
        if not codec:
            continue
        check_storable(source, part, peaks, argument, codec.name, codec.values, by_direction=by_direction)
        if are_all_below(codec.values.smallest):
            raise ValueError(
                f"{row_name(int(peaks.argmax()))} has the largest value, {peaks.max():.3g}, which is too "
                f"small for {codec.name}; scale the rows up or use {argument}='float32'"
            )
    if contents.WALKS or not codecs.stored.TAKES_ANY_SCALE:
        check_walkable(peaks, row_name, by_direction=by_direction)
        squares = metric.family is Family.EUCLIDEAN or not (codecs.stored.TAKES_ANY_SCALE or by_direction)
        if squares and are_all_below(MIN_PEAK):
            check_squarable(peaks, row_name)
