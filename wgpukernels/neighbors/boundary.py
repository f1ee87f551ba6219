"""Makes a radius include its boundary, although distances are computed in float32.

A pair that is exactly on the boundary can come out a little past it. So a search takes the pairs that are
within the radius plus the most that rounding can add, and reports those that are past it as on it.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..inputs.scalars import threshold, unwrapped
from ..inputs.sparse import SparseMatrix
from ..metrics.formula import relative_error
from ..metrics.spec import Family, MetricSpec
from ..selection.keys import key_of
from ..selection.lists import Wanted
from ..tiles.streaming import longest_sum

_ROUNDING = 2.0**-24  # the most that one operation changes a float32, as a share of it
_LARGEST = float(np.finfo(np.float32).max)
# The roundings that a last step with quotients, logarithms or a series can add up to on a GPU.
_LAST_STEP = 18
_NEARLY_PARALLEL = 2.0**-16  # shared with wgsl/metrics/lib/functions.wgsl

# WGSL that gives the radius for a finite distance, {0}, that is past it by no more than its error, {1}.
_FORGIVEN = (
    "select({0}, params.metric_reach, ({0} > params.metric_reach) & ({0} - {1} <= params.metric_reach)"
    " & (max(magnitude({0}), magnitude({1})) < INF_BITS))"
)


class Boundary(NamedTuple):
    """A radius as kernels use it. Both distances are float32's."""

    edge: float  # the largest distance to report, which is never above the radius
    reach: float  # the largest computed distance that is a hit
    is_triangular: bool = False  # query n has no need of the rows before row n

    def wanted(self, k: int, first_query: int = 0) -> Wanted:
        diagonal = first_query if self.is_triangular else None
        return Wanted(k, ceiling=key_of(self.reach), largest_key=key_of(self.edge), diagonal=diagonal)


def read_radius(radius: Any, name: str = "radius") -> float:
    """Check a user's radius, and give it unrounded."""
    threshold(name, radius)
    return float(unwrapped(name, radius))


def dense_boundary(metric: MetricSpec, radius: float, dim: int) -> tuple[MetricSpec, Boundary]:
    """Give the metric to search dense rows with, and the boundary to search within."""
    additions = longest_sum(dim)
    if metric.family is not Family.INNER_PRODUCT:
        return metric, _boundary(radius, _allowance(metric, radius, additions))
    # Products can cancel, so their error follows the sum of their magnitudes, which each pair adds up.
    boundary, formula = _boundary(radius, 0), metric.formula
    formula = formula._replace(
        more_sums=("fma(abs(a) * params.metric_error, abs(b), sum)",),
        finish=_FORGIVEN.format(formula.finish, "sum1"),
        cost=formula.cost + 2,
    )
    constants = {**metric.constants, "reach": boundary.reach, "error": (additions + 3) * _ROUNDING}
    return replace(metric, formula=formula, constants=constants, index=None), boundary


def sparse_boundary(
    metric: MetricSpec, radius: float, *matrices: SparseMatrix
) -> tuple[MetricSpec, Boundary]:
    """The same, for sparse rows."""
    formula, longest = metric.sparse, max(int(np.diff(each.starts).max(initial=1)) for each in matrices)
    assert formula
    # A merge sums two rows' columns eight at a time, and a sum of products takes 32 at a time.
    additions = min(2 * longest - 1, 3) + longest // 4 if metric.norm else min(longest, 32) + longest // 32
    boundary = _boundary(radius, _allowance(metric, radius, additions))
    constants = {**metric.constants, "reach": boundary.reach}
    if metric.norm and formula.merge:
        # The first attempt may use up the whole error bound, so pairs that it just leaves out are merged.
        constants["doubt"] = _boundary(radius, abs(radius) * relative_error(longest)).reach
        is_near = "(distance > params.metric_reach) & (distance <= params.metric_doubt)"
        merge = formula.merge._replace(needed_when=f"{formula.merge.needed_when} | ({is_near})")
        formula = formula._replace(merge=merge)
    elif metric.family is Family.INNER_PRODUCT and any(each.values.min(initial=0) < 0 for each in matrices):
        # Products can cancel, and the rows' norms bound the sum of their magnitudes.
        constants["error"] = (additions + 3) * _ROUNDING
        error = "params.metric_error * sqrt(row.size) * sqrt(column.size) * f32(sum != 0.0)"
        formula = formula._replace(size="a * a", finish=_FORGIVEN.format(formula.finish, error))
    return replace(metric, sparse=formula, constants=constants), boundary


def _allowance(metric: MetricSpec, radius: float, additions: int) -> float:
    """Bound what rounding can add to a distance of `radius`, before the result itself is rounded.

    A term goes through at most `additions` on its way into a sum.
    """
    formula = metric.formula
    if metric.invariance in ("truth", "relabelling") and not formula.weighted and metric.name != "yule":
        return 0.0  # a ratio of counts is correctly rounded
    if metric.invariance in (
        "row scale",
        "row scale and offset",
    ):  # rows are scaled to 1, and so is the error
        error = (2 * additions + _LAST_STEP) * _ROUNDING if radius >= 0 else 0.0
        is_chord = metric.family.is_angular and 0 <= radius < _NEARLY_PARALLEL - error
        return error * math.sqrt(2 * radius) if is_chord else error
    if metric.norm:
        # A difference has two roundings. The root has half of one, and divides the sum's by its order.
        in_sum = 1 + additions + 2 * formula.weighted
        roundings = (2.5 + in_sum / metric.norm.order) * (1 + metric.norm.squared)
        roundings += _LAST_STEP * formula.finds_peak
    else:
        roundings = (additions * len(formula.sums) + _LAST_STEP) * metric.error_scale
    return abs(radius) * min(roundings * _ROUNDING, 1)


def _boundary(radius: float, allowance: float) -> Boundary:
    if abs(radius) > _LARGEST:
        return Boundary(math.copysign(math.inf, radius), math.copysign(math.inf, radius))
    with np.errstate(under="ignore"):
        nearest = np.float32(radius)
        edge = float(np.nextafter(nearest, np.float32(-np.inf)) if float(nearest) > radius else nearest)
        reach = float(np.float32(min(radius + allowance, _LARGEST)))
    return Boundary(edge, edge if radius < 0 <= reach else reach)
