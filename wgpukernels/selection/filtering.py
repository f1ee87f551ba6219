"""Finding the scores that reach a minimum: the host side of `wgsl/selection/compact.wgsl`."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray, real_array
from ..inputs.scalars import threshold, unwrapped
from ..inputs.values import Conversion, stage_run
from ..runtime.array import DeviceArray, device_for, empty_on_device, location
from ..runtime.limits import ceil_div, split
from ..runtime.memory.buffers import Span
from ..runtime.memory.transfer import download, download_into
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import Batch
from .keys import key_of, wide_key_params
from .lists import MAX_ITEMS

_SCORES_PER_GROUP = 16_384


def filter_by_similarity(scores: ArrayLike, minimum: float) -> AnyArray:
    """Find the places of the scores that are at least `minimum`.

    Parameters
    ----------
    scores : array_like, (n,)
        NaN never passes.
    minimum : float
        It is rounded as the scores are, so a float32 or float16 score of 0.7 reaches 0.7. Scores of float64,
        or of 32- or 64-bit integers, meet it exactly.

    Returns
    -------
    int64 array
        The indices, ascending. They are on the device if `scores` is.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> wk.filter_by_similarity([0.7, 0.2, 0.9], 0.7).tolist()
    [0, 2]
    """
    array = real_array("scores", scores)
    conversion = Conversion.exact("scores", array)
    comparison = _comparison(minimum, conversion, array.dtype)
    if array.ndim != 1:
        raise ValueError(f"scores must be 1-D, got shape {array.shape}; filter one row at a time")
    if len(array) > MAX_ITEMS:
        raise ValueError(f"scores has {len(array):,} values, and the limit is {MAX_ITEMS:,}")
    batch = Batch(device_for(array))
    pieces = _positions(batch, array, conversion, comparison) if comparison else ()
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


def _comparison(minimum: Any, conversion: Conversion, dtype: np.dtype[Any]) -> dict[str, int] | None:
    """Give the parameters of `wgsl/selection/lib/threshold.wgsl`, or None if no score can pass."""
    rounded = threshold("minimum", minimum)
    if dtype == np.float16 and abs(rounded) <= float(np.finfo(dtype).max):
        with np.errstate(under="ignore"):
            # A tiny minimum must not round to zero, or scores of zero would reach it.
            rounded = float(np.float16(rounded)) or rounded
    if not conversion.wide:
        return {"minimum_key": key_of(rounded)}
    # Python compares its own numbers exactly, where NumPy would round an integer to float64.
    least = _least_reaching(np.asarray(unwrapped("minimum", minimum)).item(), conversion.dtype)
    if least is None:
        return None
    words = np.array([least], conversion.dtype).view(np.uint32).tolist()
    return {
        "minimum_first_word": words[0],
        "minimum_last_word": words[-1],
        **wide_key_params(conversion.dtype),
    }


def _least_reaching(minimum: float, dtype: np.dtype[Any]) -> float | None:
    """Give the least value of a type that is at least `minimum`, if it has one."""
    if dtype.kind == "f":
        nearest = float(minimum)
        return nearest if nearest >= minimum else math.nextafter(nearest, math.inf)
    limits = np.iinfo(dtype)
    if minimum > limits.max:
        return None
    whole = int(max(minimum, limits.min))
    return whole if whole >= minimum else whole + 1


def _positions(
    batch: Batch, array: AnyArray, conversion: Conversion, comparison: dict[str, int]
) -> Iterator[Span]:
    """Yield the indices of the scores that pass, on the device, for each piece of the array that has any."""
    for piece in split(range(len(array)), batch.device.limits.chunk_words // 2):
        scores = stage_run(batch, array, piece, conversion)
        groups = ceil_div(len(piece), _SCORES_PER_GROUP)
        counts = batch.scratch(groups)
        buffers = {"scores": scores.buffer, "counts": counts.buffer}
        params = {
            "offset": scores.offset,
            "length": len(piece),
            "first_index": piece.start,
            **comparison,
        }
        batch.launch(
            kernel("selection/count_passing", wide=conversion.wide), buffers, groups=groups, params=params
        )
        if hits := int(download(batch, counts).sum()):
            positions = batch.scratch(2 * hits)
            batch.launch(
                kernel("selection/compact", wide=conversion.wide),
                {**buffers, "positions": positions.buffer},
                groups=groups,
                params=params,
            )
            yield positions
