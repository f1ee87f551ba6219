"""The values of whole arrays, in C order, as the pieces that a reduction takes."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ..inputs.arrays import AnyArray, narrow
from ..inputs.float32_conversion import Shift, is_wide
from ..inputs.values import Conversion, stage_run
from ..runtime.array import DeviceArray, location
from ..runtime.buffers import Span
from ..runtime.launcher import Batch
from ..runtime.limits import Limits, ceil_div, round_up, split
from .fold import BLOCK, Feed

_SAMPLE_VALUES = 32


def check_count(limits: Limits, name: str, array: AnyArray) -> None:
    """The partials of a whole array must fit a page."""
    if array.size > (most := limits.page_words * BLOCK):
        raise ValueError(f"{name} has {array.size:,} values, and this device's limit is {most:,}")


def feed_of(batch: Batch, arrays: dict[str, AnyArray], shift: Shift | None = None) -> Feed:
    """Pieces are whole blocks, so the result has the same bits wherever the values lie."""
    limits = batch.device.limits
    count, most = next(iter(arrays.values())).size, limits.page_words
    bounds = {0, count}
    for array in arrays.values():
        if isinstance(array, DeviceArray):
            storage, words = location(array)
            for start, _ in storage.spans(words):  # only a block that crosses pages is copied
                bounds |= {start - start % BLOCK, min(round_up(start, BLOCK), count)}
        else:
            most = limits.staging_words

    def pieces() -> Iterator[list[Span]]:
        for start, stop in pairwise(sorted(bounds)):
            for part in split(range(start, stop), most, BLOCK):
                yield [
                    stage_run(batch, array, part, _conversion(name, shift)) for name, array in arrays.items()
                ]

    return Feed(pieces, ceil_div(count, BLOCK))


def _conversion(name: str, shift: Shift | None) -> Conversion:
    plain = Conversion.to_float32(name)
    return plain._replace(convert=lambda values: narrow(name, shift(values))) if shift else plain


def common_shift(*arrays: AnyArray) -> Shift | None:
    """Find an offset that all the values share, and that would cost their differences precision."""
    hosts = [array for array in arrays if isinstance(array, np.ndarray)]
    if len(hosts) < len(arrays) or not any(map(is_wide, hosts)):
        return None
    samples = [array.flat[:_SAMPLE_VALUES][:, None] for array in hosts]
    if not Shift.common_to(samples):
        return None
    ends = [np.array([[end.reduce(array, None)] for end in (np.fmin, np.fmax)]) for array in hosts]
    return Shift.common_to(samples + ends)
