"""From a metric's name, options and operands to what the kernels compute and the rows that they read."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..inputs.arrays import AnyArray, check_width, option_table
from ..inputs.bits import BitRows, packed_bits, packed_rows
from ..inputs.chunk import Encoding
from ..inputs.float32_conversion import fits_float32, float32_rows, weighted_float32_rows
from ..inputs.row_checks import check_weighted_range
from ..inputs.rows import Rows, Transform, WideRows
from ..inputs.wide import label_rows, may_round, wide_rows
from ..runtime.device import Device
from ..runtime.host import Array
from ..runtime.limits import round_up
from ..runtime.memory.storage import upload_table
from ..runtime.tuning.table import TILE_STEP
from .custom import Metric
from .formula import BITS, PACKED_BITS, WIDE_LABEL
from .spec import Family, MetricSpec
from .table import METRICS, STRICT_ALIASES
from .weighting import with_weights
from .wide import widened, with_exact_pairs


def _named(metric: object) -> MetricSpec | None:
    """Find a row of the table by its name or an alias, in any letter case, or make one of a `Metric`."""
    if isinstance(metric, Metric):
        return metric._spec
    if not isinstance(metric, str):
        hint = (
            "; a Python function cannot run on the GPU, so write it as a Metric or use SciPy"
            if callable(metric)
            else ""
        )
        raise TypeError(f"metric must be a name or a Metric, got {type(metric).__name__}{hint}")
    name = metric.lower()
    if name in STRICT_ALIASES:
        return STRICT_ALIASES[name]
    return METRICS.get(name) or next((row for row in METRICS.values() if name in row.aliases), None)


def metric_name(metric: object) -> str | None:
    """Give the name that this alias stands for, if any."""
    spec = _named(metric)
    return spec.name if spec else None


def index_metric(metric: object) -> MetricSpec:
    """Find a metric that indexes support."""
    if (named := _named(metric)) and named.index:
        return METRICS[named.name]  # one object, by whichever alias
    supported = ", ".join(name for name, row in METRICS.items() if row.index)
    raise ValueError(f"metric must be one of {supported}, got {metric!r}")


def index_dim(metric: object, x: Any, packed: Any) -> int:
    """Give the `dim` of an index for the rows of the matrix `x`."""
    bits = packed_bits(packed, {"x": x})
    if bits is not None and not index_metric(metric).indexes_bits:
        raise ValueError(f"packed rows need the metric hamming or jaccard, got {metric!r}")
    return int(x.shape[1]) if bits is None else bits


def check_option_names(metric: object, options: Mapping[str, Any]) -> MetricSpec:
    """Find the metric, and refuse any option that it does not have."""
    if not (spec := _named(metric)):
        raise ValueError(f"unknown metric {metric!r}; choose from {', '.join(sorted(METRICS))}")
    for option, value in options.items():
        if option not in spec.options and not (option == "w" and (spec.weighting or value is None)):
            raise TypeError(f"metric {spec.name!r} takes no argument {option!r}")
    return spec


def resolve_metric(
    metric: object, options: Mapping[str, Any], operands: list[AnyArray], bits: int | None = None
) -> MetricSpec:
    """Apply a call's options to the metric that it names, and suit it to the operands' types.

    With `bits`, the operands are packed rows of that many.
    """
    spec = check_option_names(metric, options)
    if bits is not None:
        if not _takes_bits(spec):
            supported = ", ".join(name for name, row in METRICS.items() if _takes_bits(row))
            raise ValueError(f"packed rows need one of the metrics {supported}, got {metric!r}")
        operands = [np.empty((0, bits), bool)]
    return for_operands(_configured(spec, options, operands), operands)


def sparse_metric(metric: object, options: Mapping[str, Any], packed: object) -> MetricSpec:
    """The same, for sparse operands."""
    spec = _named(metric)
    if spec and spec.name == "minkowski":  # some exponents give one of the others
        spec, options = _configured(spec, {"p": options.get("p", 2)}, [np.empty(0)]), {**options, "p": None}
    if not (spec and spec.sparse):
        supported = ", ".join(name for name, row in METRICS.items() if row.sparse)
        raise ValueError(f"sparse rows need one of the metrics {supported}, got {metric!r}")
    if given := [name for name, value in {**options, "packed": packed or None}.items() if value is not None]:
        raise TypeError(f"metric {spec.name!r} takes no argument {given[0]!r} for sparse rows")
    return spec


def _takes_bits(metric: MetricSpec) -> bool:
    return (metric.bool_formula or metric.formula).form == BITS


def for_packed_bits(metric: MetricSpec) -> MetricSpec:
    """Give the metric for rows that reach the device as bits."""
    formula = (metric.bool_formula or metric.formula)._replace(form=PACKED_BITS)
    return replace(metric, formula=formula, invariance="truth")


def for_operands(metric: MetricSpec, operands: list[AnyArray]) -> MetricSpec:
    """Choose the form of the rows that keeps what the metric compares."""
    if (metric.invariance == "translation" or metric.norm) and any(map(may_round, operands)):
        return widened(metric, operands[0].shape[-1])
    if metric.formula.wide and not all(map(fits_float32, operands)):
        return with_exact_pairs(metric, metric.formula.wide)
    on_host = all(isinstance(array, np.ndarray) for array in operands)
    if metric.invariance == "relabelling" and on_host and not all(map(fits_float32, operands)):
        return replace(metric, formula=metric.formula.throughout(form=WIDE_LABEL))
    return for_packed_bits(metric) if metric.formula.form == BITS and on_host else metric


def estimated(metric: MetricSpec, codes: Encoding, *, bounded: bool) -> MetricSpec:
    """Give the metric for rotated queries and quantized rows. If `bounded`, it keeps to its range."""
    if not (metric.index and (formula := metric.index.estimate)):
        raise ValueError(f"metric {metric.name!r} cannot be estimated from quantized rows")
    form = formula.form._replace(stats_type=codes.trailer_type, stats_words=codes.trailer_words)
    formula = formula._replace(form=form)
    if bounded:
        formula = formula._replace(conclude=metric.index.bounded.format(formula.conclude))
    return replace(metric, formula=formula, family=Family.GENERAL, box_bound="", estimates=metric)


def _configured(spec: MetricSpec, options: Mapping[str, Any], operands: list[AnyArray]) -> MetricSpec:
    if spec.configure:
        spec = spec.configure(spec, options, operands)
    if spec.weighting and options.get("w") is not None:
        weights = option_table("w", options["w"], operands[0].shape[-1:])
        if (negative := np.flatnonzero(weights < 0)).size:
            raise ValueError(f"weights must be non-negative, and w[{negative[0]}] is {weights[negative[0]]}")
        return with_weights(spec, spec.weighting, weights, "w")
    if spec.bool_formula and all(array.dtype == bool for array in operands):
        return replace(spec, formula=spec.bool_formula, invariance="truth", index=None)
    return spec


def operand_rows(
    metric: MetricSpec, device: Device, bits: int | None = None, /, **arrays: AnyArray
) -> list[Rows]:
    """Give the named operands' rows as a resolved metric's formula takes them: left first, and right last."""
    if metric.check and not metric.transform and bits is None:  # `_transformed` checks what it downloads
        for name, array in arrays.items():
            metric.check(name, array)
    weights = metric.column_weights
    if bits is not None:
        operands = [packed_rows(name, array, bits) for name, array in arrays.items()]
    elif metric.transform:
        operands = _transformed(metric, metric.transform, device, arrays)
    elif metric.is_wide or metric.formula.form.joins_pairs:
        operands = wide_rows(arrays, shifted=metric.is_wide)
        for rows in operands if metric.formula.user_code else ():  # a user's term may hide an overflow
            if isinstance(rows, WideRows):
                rows.refuse_out_of_range()
    elif metric.formula.form == WIDE_LABEL:
        operands = label_rows({name: np.asarray(array) for name, array in arrays.items()})
    elif weights is not None:
        operands = weighted_float32_rows(metric.invariance, weights.prod(axis=1), **arrays)
    elif metric.formula.form in (BITS, PACKED_BITS):
        operands = [
            (BitRows if isinstance(array, np.ndarray) else Rows)(name, array)
            for name, array in arrays.items()
        ]
    else:
        operands = float32_rows(metric.invariance, **arrays)
    if weights is None:
        return operands
    if len(weights) != operands[0].dim:
        raise ValueError(f"metric {metric.name!r} changes the number of columns, so it cannot take w=")
    # The tile loop reads a weight for each feature of the padding too, even in rows with no columns.
    padding = round_up(max(len(weights), 1), 2 * TILE_STEP) - len(weights)
    table = upload_table(device, np.pad(weights, ((0, padding), (0, 0))))
    for rows in operands:
        check_weighted_range(rows, weights[:, 0])
        rows.weights = table
    return operands


def _transformed(
    metric: MetricSpec, transform: Transform, device: Device, arrays: dict[str, AnyArray]
) -> list[Rows]:
    """A transform runs on the host, so resident rows are downloaded. One row is tried, to learn the width."""
    hosts = {name: np.asarray(array) for name, array in arrays.items()}
    if metric.check:
        for name, array in hosts.items():
            metric.check(name, array)
    kind = WideRows if metric.formula.form.parts > 1 else Rows
    name, largest = max(hosts.items(), key=lambda item: item[1].size)

    def in_float64(rows: Array) -> Array:
        return transform(np.asarray(rows, np.float64))

    probe = in_float64(np.atleast_2d(largest)[:1])
    check_width(device, **{f"{name}, once transformed,": probe})
    return [kind(name, array, in_float64, dim=probe.shape[1]) for name, array in hosts.items()]
