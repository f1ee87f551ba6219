"""The values of whole arrays, in C order, as the pieces that a reduction takes."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from ..inputs.arrays import AnyArray
from ..inputs.float32_conversion import is_wide
from ..inputs.rows import check_range
from ..inputs.values import Conversion, stage_run
from ..runtime.array import DeviceArray, location
from ..runtime.host import Array
from ..runtime.limits import Limits, ceil_div, round_up, split
from ..runtime.memory.buffers import Span
from ..runtime.submit.launcher import Batch
from .fold import BLOCK, Feed


def check_count(limits: Limits, name: str, array: AnyArray) -> None:
    """The partials of a whole array must fit a page."""
    if array.size > (most := limits.page_words * BLOCK):
        raise ValueError(f"{name} has {array.size:,} values, and this device's limit is {most:,}")


def feed_of(batch: Batch, arrays: dict[str, AnyArray]) -> Feed:
    """Pieces are whole blocks, so the result has the same bits wherever the values lie."""
    limits, conversions = batch.device.limits, _conversions(arrays)
    count, most = next(iter(arrays.values())).size, limits.page_words
    bounds = {0, count}
    for array in arrays.values():
        if isinstance(array, DeviceArray):
            storage, words = location(array)
            for start, _ in storage.spans(words):  # only a block that crosses pages is copied
                bounds |= {start - start % BLOCK, min(round_up(start, BLOCK), count)}
        else:
            most = max(limits.staging_words // max(each.words for each in conversions), BLOCK)

    def pieces() -> Iterator[list[Span]]:
        for start, stop in pairwise(sorted(bounds)):
            for part in split(range(start, stop), most, BLOCK):
                yield [
                    stage_run(batch, array, part, conversion)
                    for array, conversion in zip(arrays.values(), conversions, strict=True)
                ]

    dtypes = (
        tuple(each.dtype.str[1:] for each in conversions) if any(each.wide for each in conversions) else ()
    )
    return Feed(pieces, ceil_div(count, BLOCK), dtypes)


def unrounded(name: str, array: AnyArray) -> Conversion:
    """Convert wide values to float64, and the others to float32. All must be within float32's range."""

    def convert(values: Array) -> Array:
        check_range(name, values)
        with np.errstate(under="ignore"):
            return values.astype(np.float64, copy=False)

    return Conversion(np.dtype(np.float64), convert) if is_wide(array) else Conversion.to_float32(name)


def _conversions(arrays: dict[str, AnyArray]) -> list[Conversion]:
    """Two arrays are subtracted, so wide ones keep all their bits."""
    if len(arrays) == 1:
        return [Conversion.to_float32(*arrays)]
    kind = np.result_type(*(array.dtype for array in arrays.values())).kind
    if kind in "iu" and any(map(is_wide, arrays.values())):
        dtype = np.dtype(f"{kind}8")
        return [Conversion(dtype, partial(np.asarray, dtype=dtype))] * 2
    return [unrounded(name, array) for name, array in arrays.items()]
