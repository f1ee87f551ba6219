"""Applying weights to a metric.

Each feature gets two float32 numbers: a factor that `wgsl/tiles/pack.wgsl` multiplies its values by, and the
weight `w` that its terms can name. Where differences matter the factor is a power of two, so they stay exact.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ..runtime.host import Array
from .spec import Family, MetricSpec, Weighting, WeightRule

_FLOAT32 = np.finfo(np.float32)
_COMFORTABLE_EXPONENT = 60


def with_weights(metric: MetricSpec, weighting: Weighting, weights: Array, argument: str) -> MetricSpec:
    """`weights` are float64. `argument` names their source, should they not fit float32."""
    with np.errstate(all="ignore"):
        table = np.column_stack(weighting.rule(weights))
        if (bad := np.flatnonzero((np.isfinite(table) & (np.abs(table) > _FLOAT32.max)).any(axis=1))).size:
            raise ValueError(f"{argument} scales column {bad[0]} past float32's range; rescale it")
        table = table.astype(np.float32)
    return replace(
        metric,
        formula=weighting.formula.throughout(weighted=True),
        family=Family.ANGULAR if metric.family.is_angular else Family.GENERAL,
        invariance=weighting.invariance or metric.invariance,
        index=None,
        column_weights=table,
    )


def relative(weights: Array) -> tuple[Array, Array]:
    """For a ratio of weighted sums. An exact power of two brings the largest weight near 1."""
    return np.ones(len(weights)), np.ldexp(weights, -np.frexp(weights.max(initial=0))[1])


def masking(weights: Array) -> tuple[Array, Array]:
    """For a metric that only leaves out the columns whose weight is zero."""
    return weights > 0, np.ones(len(weights))


def in_the_norm(weights: Array) -> tuple[Array, Array]:
    """For a product of unit rows, each of which takes the root of the weight."""
    ones, scaled = relative(weights)
    return np.sqrt(scaled), ones


def in_the_mean(weights: Array) -> tuple[Array, Array]:
    """For centred rows, whose weights sum to 1."""
    _, scaled = relative(weights)
    return np.sign(scaled), scaled / scaled.sum()


def by_power(p: float, *, whole: bool = True) -> WeightRule:
    """For a sum of differences to the power `p`, which is `whole` if the formula multiplies it out."""
    return partial(_split, p=p, whole=whole)


def _split(weights: Array, p: float, *, whole: bool) -> tuple[Array, Array]:
    """Write each weight as factor**p times a rest, which for a `whole` p must be from 1 up to 2**p."""
    ordinary = np.isfinite(weights) & (weights != 0)
    exponents = np.where(ordinary, np.frexp(weights)[1] - 1, 0)
    octaves = (
        exponents // p if whole else np.trunc(exponents / p) * (np.abs(exponents) > _COMFORTABLE_EXPONENT)
    )
    octaves = np.clip(octaves, -1000, 1000)
    rest = np.frexp(weights)[0] * 2 * np.exp2(exponents - octaves * p)
    rest = np.select([ordinary, weights == 0, weights > 0], [rest, 1, np.inf], np.nan)
    return np.exp2(octaves) * (weights != 0), rest
