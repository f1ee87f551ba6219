"""Checking the operands of an exact search. They come by name: queries and vectors, or one that is both."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arrays import check_width, real_matrix, real_rows, refuse_non_finite
from ..inputs.bits import packed_bits
from ..inputs.float32_conversion import fits_float32
from ..inputs.rows import Rows, WideRows
from ..metrics.resolution import for_operands, operand_rows, resolve_metric, sparse_metric
from ..metrics.spec import MetricSpec
from ..metrics.wide import widened
from ..reduction.functions import refuse_unless_finite
from ..runtime.array import DeviceArray, device_for
from ..runtime.host import empty_on_host
from ..runtime.submit.launcher import Batch
from ..selection.lists import MAX_ITEMS
from ..sparse.rows import SparseRows, sparse_operands
from .exact import NotFiniteError
from .nearest import SIZE_ADVICE


def sparse_search_operands(
    inputs: dict[str, ArrayLike],
    metric_argument: object,
    options: dict[str, Any],
    packed: bool | int,
) -> tuple[Batch, MetricSpec, tuple[SparseRows, SparseRows], bool]:
    metric, batch = sparse_metric(metric_argument, options, packed), Batch(device_for(*inputs.values()))
    operands = sparse_operands(metric, batch.device, inputs)
    left, right = operands[0], copy.copy(operands[-1])  # each side holds a chunk of its own
    _check_vectors(right.matrix.name, right.matrix.shape)
    if metric.invariance == "truth":  # the kernels would see NaN and inf as true
        left.matrix.refuse_non_finite()
        right.matrix.refuse_non_finite()
    resident = any(isinstance(each, DeviceArray) for each in inputs.values())
    return batch, metric, (left, right), resident


def _check_vectors(name: str, shape: tuple[int, ...]) -> None:
    if not shape[1] or shape[0] > MAX_ITEMS:
        raise ValueError(f"{name} must have columns, and at most {MAX_ITEMS:,} rows, got shape {shape}")


@contextmanager
def dense_search_operands(
    inputs: dict[str, ArrayLike],
    metric_argument: object,
    options: dict[str, Any],
    packed: bool | int,
    k: int = 0,
) -> Iterator[tuple[Batch, MetricSpec, Rows, Rows, bool]]:
    """Check a dense search's arguments, and yield what it needs to run.

    If the search then meets NaN or inf, the error names the row. If `k` hits for each query would not fit in
    memory, the call is refused before any row is read.
    """
    *query_names, last = inputs
    right = real_matrix(last, inputs[last])
    arrays = {name: real_rows(name, inputs[name], right.shape[1]) for name in query_names} | {last: right}
    device = device_for(*arrays.values())
    check_width(device, **{last: right})
    _check_vectors(last, right.shape)
    resident = any(isinstance(array, DeviceArray) for array in arrays.values())
    if not resident:
        empty_on_host((*next(iter(arrays.values())).shape[:-1], k), np.int64, SIZE_ADVICE)
    bits = packed_bits(packed, arrays, device.max_dim)
    metric = resolve_metric(metric_argument, options, list(arrays.values()), bits)
    if metric.transform and metric.norm and not metric.is_wide:
        # Keep whitened rows in full precision. Rounding them would change a distance by a share of the rows'
        # own size, which could carry it across a radius.
        metric = widened(metric, right.shape[1])
    if metric.may_be_undefined:
        for name, array in arrays.items():
            refuse_non_finite(name, array)
        raise ValueError(
            "a search cannot rank NaN distances: w must be finite, V positive, and VI positive semi-definite"
        )
    if metric.invariance == "relabelling" and resident and not all(map(fits_float32, arrays.values())):
        # Turning values into labels needs both arrays on the host.
        arrays = {name: np.asarray(array) for name, array in arrays.items()}
        metric = for_operands(metric, list(arrays.values()))
    # Converting values to truths or labels would hide NaN and inf from the kernels, so check here.
    if metric.invariance in ("truth", "relabelling"):
        for name, array in arrays.items():
            if isinstance(array, np.ndarray):
                refuse_non_finite(name, array)
    # Under a user's metric the search leaves out a NaN distance, so it would not report bad input.
    if metric.formula.user_code:
        for name, array in arrays.items():
            refuse_unless_finite(name, array)
    operands = operand_rows(metric, device, bits, **arrays)
    left_rows, right_rows = operands[0], operands[-1]
    # A value past float32's range reaches the kernels as inf, and they report it. So the host skips its own
    # range check, and looks for the value only after such a report.
    if isinstance(right_rows, WideRows):
        right_rows.checks_range = False
    try:
        yield Batch(device), metric, left_rows, right_rows, resident
    except NotFiniteError:
        for name, array in arrays.items():
            refuse_non_finite(name, array)
        if isinstance(right_rows, WideRows):
            right_rows.refuse_out_of_range()
        raise
