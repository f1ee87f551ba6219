"""Selecting the best scores of each row: `topk`."""

import math
from functools import partial

from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray, real_array
from ..inputs.scalars import positive_int
from ..inputs.values import Conversion, run_of, stage_run
from ..runtime.array import DeviceArray, device_for
from ..runtime.flags import flag
from ..runtime.limits import split
from ..runtime.submit.launcher import Batch
from .keys import NONE
from .lists import (
    MAX_ITEMS,
    NAN_LAST,
    WIDE_ENTRY_WORDS,
    Lists,
    Wanted,
    merge,
    most_scores,
    select,
    select_in_turns,
    select_wide,
)
from .results import ResultBuffer, Results, most_lists, most_wide_lists


def topk(scores: ArrayLike, k: int, *, largest: bool = True) -> tuple[AnyArray, AnyArray]:
    """Give the `k` best scores along the last axis, best first, and their places.

    Parameters
    ----------
    scores : array_like, (..., n)
        They are ordered by their true values. Ties go to the lower index, and NaN comes last.
    k : int
        From 1 to n.
    largest : bool
        Whether the best are the largest, or else the smallest.

    Returns
    -------
    values : array, (..., k)
        The scores, unrounded. float64 and 32- or 64-bit integers keep their dtype, and others become float32.
    indices : int64 array, (..., k)

    Examples
    --------
    >>> import wgpukernels as wk
    >>> values, indices = wk.topk([1696234718, 1923530159, 7], 2)
    >>> values.tolist(), indices.tolist()
    ([1923530159, 1696234718], [1, 0])
    """
    array = real_array("scores", scores)
    k = positive_int("k", k)
    if array.ndim == 0:
        raise ValueError("scores must have at least one axis, got a single number")
    rows, length = math.prod(array.shape[:-1]), array.shape[-1]
    if k > length:
        raise ValueError(f"k is {k:,}, and the last axis of scores has only {length:,} values")
    if length > MAX_ITEMS:
        raise ValueError(f"the last axis of scores has {length:,} values, and the limit is {MAX_ITEMS:,}")
    batch = Batch(device_for(array))
    limits, resident = batch.device.limits, isinstance(array, DeviceArray)
    conversion, shape = Conversion.exact("scores", array), (*array.shape[:-1], k)
    results = Results(
        batch, shape, resident=resident, advice="pass slices of the rows", dtype=conversion.dtype
    )
    if conversion.wide:
        most, most_rows = limits.chunk_words // WIDE_ENTRY_WORDS, most_wide_lists(limits, k)
    else:
        room = limits.page_words if resident else limits.chunk_words
        most, most_rows = min(most_scores(limits, batch.tuning, k, length), room), most_lists(limits, k)
    wanted = Wanted(k, flip=NONE if flag("largest", largest) else 0, nan_key=NAN_LAST)

    def take(band: range, turn: Wanted, first_rank: int) -> Lists:
        lists, first = _best(batch, array, conversion, band, most, turn), band.start * k + first_rank
        if lists.wide:
            results.receive_wide(lists, turn.flip, first)
        else:
            buffer = ResultBuffer.empty(batch, len(band) * turn.k, len(band))
            buffer.fill(batch, lists, turn.k, flip=turn.flip)
            results.receive(buffer, first)
        return lists

    for band in split(range(rows), min(most // length, most_rows)):
        select_in_turns(batch, wanted, partial(take, band))
    return results.values, results.ids


def _best(
    batch: Batch, array: AnyArray, conversion: Conversion, band: range, most: int, wanted: Wanted
) -> Lists:
    """Select from a band of whole rows, or from one long row a piece at a time."""
    length, best = array.shape[-1], None
    for columns in split(range(length), most):
        if best:
            batch.submit()
        scores = stage_run(batch, array, run_of(band, columns, length), conversion)
        if conversion.wide:
            selected = select_wide(batch, scores, conversion.dtype, len(band), wanted, columns.start)
        else:
            selected = select(batch, scores, len(band), wanted, columns.start)
        best = merge(batch, best, selected, wanted.k)
    assert best
    return best
