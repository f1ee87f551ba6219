"""Bringing V and the first factors to the device, checked, and scaled so that no product leaves float32."""

import math
from typing import NamedTuple

import numpy as np

from ..inputs.arrays import AnyArray
from ..inputs.row_checks import refuse_first
from ..inputs.rows import Rows
from ..reduction.fold import MAX, MIN, SUM, reduce
from ..runtime.launcher import Batch
from ..runtime.limits import Limits, round_up, split
from .blocks import Blocks
from .products import PADDING

_MAX_RANK = 4096
_BAND_UNIT = 64
# V is left as it is while its largest value is within this many octaves of 1.
_COMFORTABLE_OCTAVES = 20
# More than this many below 1, thresholds that are meant to be negligible would not be.
_FAINT_OCTAVES = 10
# Past this many, after scaling, a given factor's Gram matrix could leave float32.
_FACTOR_OCTAVES = 24
# Below this, values that matter would be lost in narrowing, before they can be scaled.
_LEAST_PEAK = 2.0**-100


class Start(NamedTuple):
    """The factors are scaled by 2**power, and V by its square."""

    v: Blocks
    w: Blocks
    h: Blocks
    power: int
    threshold_scale: float  # for the thresholds on a factor; its square is for those on V


def max_rank(limits: Limits) -> int:
    """The Gram matrix must fit a binding."""
    return min(_MAX_RANK, math.isqrt(limits.page_words) // PADDING * PADDING)


def start(batch: Batch, v: AnyArray, rank: int, init: tuple[AnyArray, AnyArray] | None, seed: int) -> Start:
    row_bands, column_bands = _bands(batch.device.limits, v.shape, rank)
    blocks = Blocks.zeros(batch, row_bands, column_bands)
    w, h = Blocks.zeros(batch, row_bands, [range(rank)]), Blocks.zeros(batch, [range(rank)], column_bands)
    peak = _load(batch, blocks, "v", v, 0)
    if peak < _LEAST_PEAK:
        refuse_first("v", v, lambda values: values != 0, f"scaled up: nothing in v reaches {_LEAST_PEAK:.0e}")
    octaves = math.frexp(peak)[1]
    power = -octaves // 2 if abs(octaves) > _COMFORTABLE_OCTAVES else 0
    if power:
        blocks.load(batch, Rows("v", v), 2 * power)
    if init:
        for name, factor, given in zip(("init[0]", "init[1]"), (w, h), init, strict=True):
            largest = _load(batch, factor, name, given, power)
            if peak and not 2.0**-_FACTOR_OCTAVES < largest < 2.0**_FACTOR_OCTAVES:
                raise ValueError(
                    f"{name} is {'too large' if largest > 1 else 'zero or too small'}; "
                    f"start from factors whose product is near v, which goes up to {peak:.3g}"
                )
    else:  # scikit-learn's "random" start: the product has about the mean of V
        size, rng = math.sqrt(reduce(batch, SUM, blocks.feed) / v.size / rank), np.random.default_rng(seed)
        for factor, shape in ((w, (len(v), rank)), (h, (rank, v.shape[1]))):
            factor.load(batch, Rows("init", np.abs(rng.standard_normal(shape, np.float32)) * size), 0)
    return Start(blocks, w, h, power, _threshold_scale(octaves, power))


def _threshold_scale(octaves: int, power: int) -> float:
    """Thresholds are absolute, as in scikit-learn, unless all of V is faint: then they follow its peak.

    They do not grow with a huge peak, since the other values may be ordinary ones.
    """
    return 2.0 ** (power - (-octaves // 2 if octaves <= -_FAINT_OCTAVES else 0))


def _bands(limits: Limits, shape: tuple[int, ...], rank: int) -> tuple[list[range], list[range]]:
    """Cut V so that a block, and a band of either factor, fits a working copy and `block_terms`."""
    rows, columns = shape
    depth = round_up(rank, _BAND_UNIT)
    most = min(limits.chunk_words, limits.block_terms // (2 * depth))
    longest = min(limits.staging_words, limits.chunk_words // round_up(rank, PADDING), most // depth)
    widest = max(math.isqrt(most), most // round_up(rows, _BAND_UNIT))
    column_bands = split(range(columns), min(widest, longest), _BAND_UNIT)
    tallest = most // round_up(len(column_bands[0]), _BAND_UNIT)
    return split(range(rows), min(tallest, longest), _BAND_UNIT), column_bands


def _load(batch: Batch, blocks: Blocks, name: str, array: AnyArray, power: int) -> float:
    """Give the largest value, as scaled."""
    blocks.load(batch, Rows(name, array), power)
    least, peak = reduce(batch, MIN, blocks.feed), reduce(batch, MAX, blocks.feed)
    if not (least >= 0 and math.isfinite(peak)):
        refuse_first(name, array, lambda values: (values < 0) | ~np.isfinite(values), "finite and at least 0")
    return peak
