"""From a metric's name, options and operands to the row of the table that computes it."""

import math
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..inputs.arguments import AnyArray, real_array
from ..inputs.float32_conversion import narrowed_rows, row_blocks, weighted_direction
from ..inputs.rows import BitRows, Rows
from ..runtime.device import Device
from ..runtime.host import Array
from ..runtime.storage import upload_table
from .moments import Whitening, inverse_covariance, variances
from .table import BOOLEAN_METRICS, METRICS, Metric, metric_name, minkowski
from .weighting import weighted

_OPTIONS = {
    "minkowski": ("p", "w"),
    "seuclidean": ("V",),
    "mahalanobis": ("VI",),
    "jensenshannon": (),
    "dot": (),
}
_MINKOWSKI_SHORTCUTS = {1: "cityblock", 2: "euclidean", math.inf: "chebyshev"}
# Scaled differences are below 4, and 4^32 times a weight and the longest row still fits float32.
_MAX_WHOLE_POWER = 32
# Past these, p no longer changes a float32 result.
_P_RANGE = (1e-30, 1e30)


class Resolved(NamedTuple):
    metric: Metric
    p: float = 0.0
    columns: Array | None = None
    whitening: Whitening | None = None

    @property
    def may_be_undefined(self) -> bool:
        """Whether its weights can make the distance of finite rows NaN."""
        return self.columns is not None and not (np.isfinite(self.columns) & (self.columns >= 0)).all()

    def rows(self, device: Device, **arrays: AnyArray) -> list[Rows]:
        if self.whitening:
            operands = [Rows(name, np.asarray(array), self.whitening) for name, array in arrays.items()]
        elif self.metric.prepare == "bits":
            operands = [
                BitRows(name, array) if isinstance(array, np.ndarray) else Rows(name, array)
                for name, array in arrays.items()
            ]
        elif self.metric.angular and self.columns is not None:
            transform = partial(
                weighted_direction, self.columns.prod(axis=1), self.metric.prepare == "centred"
            )
            operands = [Rows(name, array, transform) for name, array in arrays.items()]
        else:
            operands = narrowed_rows(self.metric.invariance, **arrays)
        if self.columns is not None:
            padding = self.metric.depth_for(len(self.columns)) - len(self.columns)
            table = upload_table(device, np.pad(self.columns, ((0, padding), (0, 0))))
            for rows in operands:
                _check_range(rows, self.columns[:, 0])
                rows.columns = table
        return operands


def _check_range(rows: Rows, factors: Array) -> None:
    raised = factors > 1
    if not raised.any() or not isinstance(rows.array, np.ndarray):
        return
    limits = np.finfo(np.float32).max / np.where(raised, factors, 1)
    for block in row_blocks(np.atleast_2d(rows.array)):
        peaks = np.fmax(np.fmax.reduce(block), -np.fmin.reduce(block).astype(float))
        for column in np.flatnonzero(raised & (peaks > limits)):
            values = block[:, column]  # the peak may be an inf, which is no overflow
            if (np.isfinite(values) & (np.abs(values) > limits[column])).any():
                raise ValueError(f"column {column} of {rows.name}, once weighted, is past float32's range")


def resolve_metric(metric: object, options: dict[str, Any], operands: list[AnyArray]) -> Resolved:
    name, dim = metric_name(metric), operands[0].shape[-1]
    for option, value in options.items():
        if option not in _OPTIONS.get(name, ("w",)) and not (option == "w" and value is None):
            raise TypeError(f"metric {name!r} takes no argument {option!r}")
    if name == "seuclidean":
        given = _table(options, "V", (dim,))
        with np.errstate(all="ignore"):
            weights = 1 / (variances(_on_host(operands)) if given is None else given)
        return _weighted("euclidean", Resolved(METRICS[name]), weights, "V")
    if name == "mahalanobis":
        return _mahalanobis(_table(options, "VI", (dim, dim)), operands)

    plain = Resolved(METRICS[name])
    if name == "minkowski":
        name, plain = _minkowski(options.get("p", 2))
    if (given := _table(options, "w", (dim,))) is not None:
        for column in np.flatnonzero(given < 0)[:1]:
            raise ValueError(f"weights must be non-negative, and w[{column}] is {given[column]}")
        return _weighted(name, plain, given, "w")
    if name in BOOLEAN_METRICS and all(array.dtype == bool for array in operands):
        return Resolved(BOOLEAN_METRICS[name])
    return plain


def _table(options: dict[str, Any], name: str, shape: tuple[int, ...]) -> Array | None:
    if options.get(name) is None:
        return None
    table = np.asarray(real_array(name, options[name]), np.float64)
    if table.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, to match the columns, got {table.shape}")
    return table


def _on_host(operands: list[AnyArray]) -> list[Array]:
    return [np.atleast_2d(np.asarray(array)) for array in operands]


def _weighted(name: str, plain: Resolved, weights: Array, argument: str) -> Resolved:
    metric, columns = weighted(name, plain.metric, plain.p, weights, argument)
    return plain._replace(metric=metric, columns=columns)


def _mahalanobis(inverse: Array | None, operands: list[AnyArray]) -> Resolved:
    if inverse is None:
        inverse = inverse_covariance(_on_host(operands))
    whitening = Whitening.of(inverse, operands[-1])
    plain = Resolved(METRICS["mahalanobis"], whitening=whitening)
    return plain if (whitening.signs > 0).all() else _weighted("euclidean", plain, whitening.signs, "VI")


def _minkowski(p: object) -> tuple[str, Resolved]:
    if not isinstance(p, Real):
        raise TypeError(f"p must be a number, got {type(p).__name__}")
    p = float(p)
    if not p > 0:
        raise ValueError(f"p must be greater than 0, got {p}")
    if p in _MINKOWSKI_SHORTCUTS:
        return _MINKOWSKI_SHORTCUTS[p], Resolved(METRICS[_MINKOWSKI_SHORTCUTS[p]], p)
    if p.is_integer() and p <= _MAX_WHOLE_POWER:
        return "minkowski", Resolved(minkowski(int(p)), p)
    return "minkowski", Resolved(METRICS["minkowski"], min(max(p, _P_RANGE[0]), _P_RANGE[1]))
