"""Bringing V and the first factors to the device, checked, and scaled so that no product leaves float32."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..inputs.arrays import AnyArray, narrow
from ..inputs.row_checks import NON_NEGATIVE, is_negative_or_not_finite, refuse_first
from ..inputs.rows import Rows
from ..inputs.sparse import SparseMatrix
from ..reduction.fold import MAX, MIN, SUM, reduce
from ..runtime.limits import Limits, round_up, split
from ..runtime.memory.storage import check_size
from ..runtime.submit.launcher import Batch
from .blocks import Blocks
from .data import Data, DenseData
from .nndsvd import SPARE_VECTORS, nndsvd
from .products import PADDING
from .sparse_data import SparseData

SVD_STARTS = ("nndsvd", "nndsvda", "nndsvdar")

_MAX_RANK = 4096
_BAND_UNIT = 64
# V is left as it is while its largest value is within this many octaves of 1.
_COMFORTABLE_OCTAVES = 20
# More than this many below 1, thresholds that are meant to be negligible would not be.
_FAINT_OCTAVES = 10
# scikit-learn's starts suit a V whose largest value is within this factor of 1.
_ORDINARY_FACTOR = 4
_LEAST_IN_START = 1e-6  # below this, scikit-learn takes a value of an SVD start for zero
# Past this many octaves, after scaling, a given factor's Gram matrix could leave float32.
_FACTOR_OCTAVES = 24
# Below this, values that matter would be lost in narrowing, before they can be scaled.
_LEAST_PEAK = 2.0**-100
_FAINT = f"scaled up: nothing in v reaches {_LEAST_PEAK:.0e}"

Bands = tuple[list[range], list[range]]


class Init(NamedTuple):
    """Where the factors come from. With no `w`, and no `method` from `SVD_STARTS`, they are drawn."""

    method: str | None = None
    w: AnyArray | None = None
    h: AnyArray | None = None
    fixes_h: bool = False


class Start(NamedTuple):
    """Each factor is scaled by 2 to its power, and V by both."""

    v: Data
    w: Blocks
    h: Blocks
    w_power: int
    h_power: int
    threshold_scale: float  # for the thresholds on a factor; its square is for those on V


def max_rank(limits: Limits) -> int:
    """The Gram matrix must fit a binding."""
    return min(_MAX_RANK, math.isqrt(limits.page_words) // PADDING * PADDING)


def start(
    batch: Batch, v: AnyArray | SparseMatrix, rank: int, init: Init, seed: int, *, descends: bool
) -> Start:
    """Coordinate descent can start from a W of zeros, and multiplicative updates cannot."""
    limits, (rows, columns) = batch.device.limits, v.shape
    # V and both factors are held twice. What cannot fit is refused before any value is read.
    entries = 2 * len(v.values) if isinstance(v, SparseMatrix) else rows * columns
    check_size(batch.device, 2 * (entries + (rows + columns) * round_up(rank, PADDING)))
    widest = min(rank + SPARE_VECTORS, rows, columns, max_rank(limits)) if init.method in SVD_STARTS else rank
    bands, data, peak = _sparse(batch, v, widest) if isinstance(v, SparseMatrix) else _dense(batch, v, widest)
    w, h = Blocks.zeros(batch, bands[0], [range(rank)]), Blocks.zeros(batch, [range(rank)], bands[1])
    w_power = h_power = power = _half_power(peak)
    rng = np.random.default_rng(seed)

    def mean() -> float:
        return reduce(batch, SUM, data.feed) / (rows * columns) if peak else 0.0

    def load_given(name: str, factor: Blocks, given: AnyArray, power: int, *, may_be_zero: bool) -> None:
        largest = _load(batch, factor, name, given, power)
        if (
            peak
            and (largest or not may_be_zero)
            and not 2.0**-_FACTOR_OCTAVES < largest < 2.0**_FACTOR_OCTAVES
        ):
            raise ValueError(
                f"{name} is {'too large' if largest > 1 else 'zero or too small'}; "
                f"start from factors whose product is near v, which goes up to {peak:.3g}"
            )

    if init.h is not None and init.fixes_h:  # it may come from rows of another scale
        if h_power := 2 * _half_power(_load(batch, h, "h", init.h, 0)):
            h.load(batch, Rows("h", init.h), h_power)
        w_power = 2 * power - h_power
    if init.w is not None:
        load_given("init[0]", w, init.w, w_power, may_be_zero=descends)
        if init.h is not None and not init.fixes_h:
            load_given("init[1]", h, init.h, h_power, may_be_zero=False)
    elif init.fixes_h:  # as scikit-learn's `transform`
        level = np.float32(0 if descends else _level(mean(), reduce(batch, SUM, h.feed) / columns, rank))
        w.load(batch, Rows("init", np.broadcast_to(level, (rows, rank))), 0)
    elif init.method in SVD_STARTS:
        unit = _factor_unit(math.ldexp(peak, 2 * power))
        fill = 0.0 if init.method == "nndsvd" else mean() / unit
        for factor, values in zip((w, h), nndsvd(batch, data, bands, rank, widest, rng), strict=True):
            zeros = values < _LEAST_IN_START * unit
            shares = np.abs(rng.standard_normal(zeros.sum())) / 100 if init.method == "nndsvdar" else 1
            values[zeros] = fill * shares
            factor.load(batch, Rows("init", values), 0)
    else:  # scikit-learn's "random" start: the product has about the mean of V
        size = math.sqrt(mean() / rank)
        for factor, shape in ((w, (rows, rank)), (h, (rank, columns))):
            factor.load(batch, Rows("init", np.abs(rng.standard_normal(shape, np.float32)) * size), 0)
    return Start(data, w, h, w_power, h_power, _threshold_scale(math.frexp(peak)[1], power))


def _factor_unit(peak: float) -> float:
    """Give the scale that makes an SVD start what it would be if V's largest value were near 1.

    scikit-learn fills zeros with V's mean, but factors grow only as the root of V. For large values
    that start is so bad that the stopping rules, which compare with the start, are met at once.
    """
    return 1.0 if 1 / _ORDINARY_FACTOR <= peak <= _ORDINARY_FACTOR or not peak else math.sqrt(peak)


def _level(mean: float, column_sum: float, rank: int) -> float:
    """Give the start of W for a fixed H: scikit-learn's, unless W H would then be far above V's `mean`."""
    return min(math.sqrt(mean / rank), 2 * _ORDINARY_FACTOR * mean / (column_sum or 1))


def _half_power(peak: float) -> int:
    """Give half the power of two that brings values with this peak near 1, or 0 if they need none."""
    octaves = math.frexp(peak)[1]
    return -octaves // 2 if abs(octaves) > _COMFORTABLE_OCTAVES else 0


def _dense(batch: Batch, v: AnyArray, rank: int) -> tuple[Bands, Data, float]:
    """Give V's bands, V as scaled, and its largest value before that."""
    bands = _bands(batch.device.limits, v.shape, rank)
    blocks = Blocks.zeros(batch, *bands)
    peak = _load(batch, blocks, "v", v, 0)
    if peak < _LEAST_PEAK:
        refuse_first("v", v, lambda values: values != 0, _FAINT)
    if power := _half_power(peak):
        blocks.load(batch, Rows("v", v), 2 * power)
    return bands, DenseData(blocks), peak


def _sparse(batch: Batch, v: SparseMatrix, rank: int) -> tuple[Bands, Data, float]:
    limits, padded, peak = batch.device.limits, round_up(rank, PADDING), float(v.values.max(initial=0))
    if not (v.values.min(initial=0) >= 0 and math.isfinite(peak)):
        v.refuse_first(is_negative_or_not_finite(v.values), NON_NEGATIVE)
    if 0 < peak < _LEAST_PEAK:
        v.refuse_first(v.values != 0, _FAINT)
    values = narrow("v", v.values)
    if power := _half_power(peak):
        values = np.ldexp(values, 2 * power)
    longest = min(limits.staging_words, limits.chunk_words // padded)
    bands = split(range(v.count), longest, _BAND_UNIT), split(range(v.dim), longest, _BAND_UNIT)
    return bands, SparseData.of(batch, replace(v, values=values), *bands, padded), peak


def _threshold_scale(octaves: int, power: int) -> float:
    """Thresholds are absolute, as in scikit-learn, unless all of V is faint: then they follow its peak.

    They do not grow with a huge peak, since the other values may be ordinary ones.
    """
    return 2.0 ** (power - (-octaves // 2 if octaves <= -_FAINT_OCTAVES else 0))


def _bands(limits: Limits, shape: tuple[int, ...], rank: int) -> Bands:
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
        refuse_first(name, array, is_negative_or_not_finite, NON_NEGATIVE)
    return peak
