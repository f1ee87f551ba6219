"""The metrics' weighted forms.

Each feature gets two float32 numbers: a factor that `wgsl/pack.wgsl` multiplies its values by, and the weight
`w` that its terms can name. Where differences matter the factor is a power of two, so they stay exact.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..runtime.host import Array
from .table import BOOLEAN_METRICS, HEAVY_TILE, METRICS, Metric, braycurtis, canberra, quotient

_FLOAT32 = np.finfo(np.float32)
_COMFORTABLE_EXPONENT = 60
_POWERS = {"cityblock": 1, "euclidean": 2, "sqeuclidean": 2}
_WEIGHTED_TERMS = {
    METRICS["cityblock"].accumulate: "fma(w, abs(a - b), sum)",
    METRICS["euclidean"].accumulate: "fma(w * (a - b), a - b, sum)",
}
_APART = "w * f32(a != b)"
_RATIOS = {
    "braycurtis": braycurtis("w * "),
    "hamming": quotient("label", _APART, "w", "relabelling"),
    # With weights, SciPy's dice counts the places where values differ, and those where neither is zero.
    "dice": quotient(
        "label", _APART, "w * f32(min(a, b) != 0u)", "relabelling", "quotient(sum, sum + 2.0 * sum1)"
    ),
}


class Weighted(NamedTuple):
    metric: Metric
    columns: Array  # float32 (dim, 2)


def weighted(name: str, metric: Metric, p: float, weights: Array, argument: str) -> Weighted:
    """`weights` are float64. `argument` names their source, should they not fit float32."""
    factors: Array = np.ones(len(weights))
    with np.errstate(all="ignore"):
        # A power of two keeps whole weights exact.
        relative = np.ldexp(weights, -np.frexp(weights.max(initial=0))[1])
        if name == "chebyshev":
            factors, weights = weights > 0, factors
        elif name == "cosine":
            factors, weights = np.sqrt(relative), factors
        elif name == "correlation":
            factors, weights = np.sign(relative), relative / relative.sum()
        elif name == "canberra":
            metric = canberra("w * ")
        elif name in _RATIOS or name in BOOLEAN_METRICS:
            metric, weights = _RATIOS.get(name) or _boolean(name), relative
        else:
            metric, p = _minkowski(metric), _POWERS.get(name, p)
            factors, weights = _split(weights, p, whole=bool(metric.whole_power) or not metric.scaled)
        table = np.column_stack([factors, weights])
        for column in np.flatnonzero((np.isfinite(table) & (np.abs(table) > _FLOAT32.max)).any(axis=1))[:1]:
            raise ValueError(f"{argument} scales column {column} past float32's range; rescale it")
        rescue = metric.rescue and replace(metric.rescue, weighted=True)
        return Weighted(replace(metric, weighted=True, rescue=rescue), table.astype(np.float32))


def _boolean(name: str) -> Metric:
    both, *others = (f"fma(w, {a} * {b}, sum)" for a in ("a", "(1.0 - a)") for b in ("b", "(1.0 - b)"))
    finish = f"{name}(Places(sum, sum1, sum2, sum3))"
    return Metric("truth", both, finish, "truth", 8, HEAVY_TILE, more_sums=tuple(others), divides=True)


def _minkowski(metric: Metric) -> Metric:
    term = "fma(w, scaled_power(a - b, peak), sum)" if metric.scaled else _WEIGHTED_TERMS[metric.accumulate]
    rescue = metric.rescue and _minkowski(metric.rescue)
    return replace(metric, accumulate=term, cost=metric.cost + 1, rescue=rescue)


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
