"""Metrics of differences, for rows that float32 would round.

Such rows go to the device as float64, and `THREE_FLOATS` gives their exact differences. That takes four
times the work, so large calls first try fewer parts. Rounding two rows changes a norm of their difference by
at most the norms of the two roundings, and each row's stats bound its own.
"""

from dataclasses import replace

import numpy as np

from .formula import ONE_FLOAT, RELATIVE_BLOCKS, THREE_FLOATS, TWO_FLOATS, Form, Formula, relative_error
from .spec import MetricSpec, Norm

# The most that each form changes a distance, in units of the rows' roundings to one float.
_ROUNDING_SHARES = {ONE_FLOAT: "1.0", TWO_FLOATS: "0x1p-22f"}
# Covers the roundings in one term and in the finish, of which a power has the most.
_SINGLE_ROUNDINGS = 8


def widened(metric: MetricSpec, dim: int) -> MetricSpec:
    """Give the metric for rows of any encoding, with no rounding before their differences."""
    norm, table = metric.norm or Norm(1), metric.column_weights
    heaviest = 1.0 if table is None else float(np.abs(table[:, 1]).max(initial=0))
    constants = {
        "inverse_order": 1 / norm.order,
        "rounding_gain": heaviest ** (1 / norm.order),
        "rounding_budget": _rounding_budget(metric, norm, dim),
    }
    formula = metric.formula.throughout(form=THREE_FLOATS)
    return replace(metric, formula=formula, constants={**metric.constants, **constants})


def with_exact_pairs(metric: MetricSpec, wide: Formula) -> MetricSpec:
    """Give the metric with its `wide` formula. The constant is for the stats of rows that are split."""
    return replace(metric, formula=wide, constants={**metric.constants, "inverse_order": 1})


def _rounding_budget(metric: MetricSpec, norm: Norm, dim: int) -> float:
    """Give the share of a norm that float32 arithmetic leaves of the error bound."""
    longest_sum = 0 if metric.formula.maximum else max(min(dim, 128), dim / RELATIVE_BLOCKS + 8)
    arithmetic = (
        longest_sum / norm.order + _SINGLE_ROUNDINGS * (1 + 3 * metric.formula.finds_peak)
    ) * 2.0**-24
    return max(relative_error(dim) / (1 + norm.squared) - arithmetic, 0)


def rounding_error(form: Form) -> str:
    """Give WGSL for the most that this form changes the norm of a pair."""
    return f"rounding_error(row_stats, column_stats, {_ROUNDING_SHARES[form]} * params.metric_rounding_gain)"


def rounded_first(metric: MetricSpec) -> Formula:
    """Give a formula that takes float32 values, and redoes exactly the pairs that may then miss the bound."""
    assert metric.norm
    exact = metric.formula
    length = "sqrt(distance)" if metric.norm.squared else "distance"
    tests = [f"({rounding_error(ONE_FLOAT)} > params.metric_rounding_budget * {length})"]
    if exact.rescue:
        tests.append(exact.rescue.needed_when)
    return exact._replace(form=ONE_FLOAT, rescue=exact._replace(needed_when=" | ".join(tests)))
