"""The values of whole arrays, in C order, as the pieces that a reduction takes."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from ..inputs.arrays import AnyArray, flat_values, narrow
from ..inputs.float32_conversion import Shift, is_wide
from ..runtime.array import DeviceArray, location
from ..runtime.buffers import Span
from ..runtime.host import Array
from ..runtime.launcher import Batch
from ..runtime.limits import ceil_div, round_up, split
from ..runtime.transfer import upload
from .fold import BLOCK, Feed

_SAMPLE_VALUES = 32


def feed_of(batch: Batch, arrays: dict[str, AnyArray], shift: Shift | None = None) -> Feed:
    """Pieces are whole blocks, so the result has the same bits wherever the values lie."""
    limits, (name, first) = batch.device.limits, next(iter(arrays.items()))
    count, most = first.size, limits.page_words
    if count > most * BLOCK:
        raise ValueError(f"{name} has {count:,} values, and this device's limit is {most * BLOCK:,}")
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
                yield [_stage(batch, name, array, part, shift) for name, array in arrays.items()]

    return Feed(pieces, ceil_div(count, BLOCK))


def _stage(batch: Batch, name: str, array: AnyArray, part: range, shift: Shift | None) -> Span:
    if isinstance(array, DeviceArray):
        storage, words = location(array)
        return storage.window(batch, words[part.start : part.stop])
    span = batch.scratch(len(part))
    upload(batch, partial(_narrowed, name, array, shift), part, 1, span)
    return span


def _narrowed(name: str, array: Array, shift: Shift | None, part: slice) -> Array:
    values = flat_values(array, part)
    return narrow(name, shift(values) if shift else values)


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
