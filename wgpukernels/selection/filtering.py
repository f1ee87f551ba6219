"""`filter_by_similarity`: the host side of `wgsl/selection/compact.wgsl`."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray, real_array
from ..inputs.scalars import threshold
from ..inputs.values import stage_values
from ..runtime.array import DeviceArray, device_for, empty_on_device, location
from ..runtime.buffers import Span
from ..runtime.launcher import Batch
from ..runtime.limits import ceil_div, split
from ..runtime.shaders import kernel
from ..runtime.transfer import download, download_into
from .keys import key_of
from .lists import MAX_ITEMS

_SCORES_PER_GROUP = 16_384


def filter_by_similarity(scores: ArrayLike, minimum: float) -> AnyArray:
    """Give the ascending int64 indices of the 1-D `scores` that are at least `minimum`, in float32."""
    array = real_array("scores", scores)
    minimum_key = key_of(threshold("minimum", minimum))
    if array.ndim != 1:
        raise ValueError(f"scores must be 1-D, got shape {array.shape}; filter one row at a time")
    if len(array) > MAX_ITEMS:
        raise ValueError(f"scores has {len(array):,} values, and the limit is {MAX_ITEMS:,}")
    batch = Batch(device_for(array))
    pieces = _positions(batch, array, minimum_key)
    if not isinstance(array, DeviceArray):
        found = [np.empty(0, np.int64)]
        for piece in pieces:
            found.append(np.empty(piece.words // 2, np.int64))
            download_into(batch, piece, found[-1])
        return np.concatenate(found)
    held, start = list(pieces), 0
    result = empty_on_device(
        batch.device, (sum(each.words for each in held) // 2,), np.int64, "raise minimum"
    )
    for piece in held:
        location(result)[0].copy_from(batch, piece, start)
        start += piece.words
    batch.submit()
    return result


def _positions(batch: Batch, array: AnyArray, minimum_key: int) -> Iterator[Span]:
    """Yield the hits of each piece of the scores that has any."""
    for piece in split(range(len(array)), batch.device.limits.chunk_words // 2):
        scores = stage_values(batch, "scores", array, range(1), piece)
        groups = ceil_div(len(piece), _SCORES_PER_GROUP)
        counts = batch.scratch(groups)
        buffers = {"scores": scores.buffer, "counts": counts.buffer}
        params = {
            "offset": scores.offset,
            "length": len(piece),
            "first_index": piece.start,
            "minimum_key": minimum_key,
        }
        batch.launch(kernel("selection/count_passing"), buffers, groups=groups, params=params)
        if hits := int(download(batch, counts).sum()):
            positions = batch.scratch(2 * hits)
            batch.launch(
                kernel("selection/compact"),
                {**buffers, "positions": positions.buffer},
                groups=groups,
                params=params,
            )
            yield positions
