"""The options `p`, `V` and `VI`: each function is a metric's `configure`."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from ..inputs.arrays import AnyArray, option_table
from ..runtime.host import Array
from . import formulas
from .moments import Whitening, inverse_covariance, variances
from .spec import MetricSpec, Norm, Weighting
from .weighting import by_power, with_weights

# Scaled differences are below 4, and 4^32 times a weight and the longest row still fits float32.
_MAX_WHOLE_POWER = 32
# Past these, p no longer changes a float32 result.
_LEAST_P, _GREATEST_P = 1e-30, 1e30

EUCLIDEAN_WEIGHTING = Weighting(formulas.euclidean(weighted=True), by_power(2))


def with_exponent(
    equivalents: Mapping[float, MetricSpec], metric: MetricSpec, options: Mapping[str, Any], _: list[AnyArray]
) -> MetricSpec:
    """`equivalents` are the faster metrics that some exponents give."""
    p = options.get("p", 2)
    if not isinstance(p, Real):
        raise TypeError(f"p must be a number, got {type(p).__name__}")
    try:
        p = float(p)
    except OverflowError:
        raise ValueError("p is an integer past any float; for the limit, pass inf") from None
    if not p > 0:
        raise ValueError(f"p must be greater than 0, got {p}")
    if p in equivalents:
        return equivalents[p]
    whole_power = int(p) if p.is_integer() and p <= _MAX_WHOLE_POWER else 0
    p = min(max(p, _LEAST_P), _GREATEST_P)
    return replace(
        metric,
        formula=formulas.minkowski(whole_power),
        weighting=Weighting(
            formulas.minkowski(whole_power, weighted=True), by_power(p, whole=whole_power > 0)
        ),
        norm=Norm(p) if p >= 1 else None,
        constants={"p": p},
        error_scale=1 / min(p, 1),
    )


def with_variances(metric: MetricSpec, options: Mapping[str, Any], operands: list[AnyArray]) -> MetricSpec:
    given, dim = options.get("V"), operands[0].shape[-1]
    with np.errstate(all="ignore"):
        weights = 1 / (variances(_on_host(operands)) if given is None else option_table("V", given, (dim,)))
    return with_weights(metric, EUCLIDEAN_WEIGHTING, weights, "V")


def with_whitening(metric: MetricSpec, options: Mapping[str, Any], operands: list[AnyArray]) -> MetricSpec:
    given, dim = options.get("VI"), operands[0].shape[-1]
    inverse = (
        inverse_covariance(_on_host(operands)) if given is None else option_table("VI", given, (dim, dim))
    )
    whitening = Whitening.of(inverse, operands[-1])
    whitened = replace(metric, transform=whitening)
    if (whitening.signs > 0).all():
        return whitened
    return with_weights(whitened, EUCLIDEAN_WEIGHTING, whitening.signs, "VI")


def _on_host(operands: list[AnyArray]) -> list[Array]:
    return [np.atleast_2d(np.asarray(array)) for array in operands]
