"""`knn` and `radius_search`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray, check_width, real_matrix, real_rows, refuse_non_finite
from ..inputs.bits import packed_bits
from ..inputs.float32_conversion import fits_float32
from ..inputs.rows import Rows, WideRows
from ..inputs.scalars import positive_int, threshold
from ..metrics.resolution import for_operands, operand_rows, resolve_metric
from ..metrics.spec import MetricSpec
from ..runtime.array import DeviceArray, device_for
from ..runtime.launcher import Batch
from ..selection.lists import MAX_ITEMS
from .exact import NotFiniteError
from .nearest import nearest
from .radius import within
from .results import Neighbors


def knn(
    queries: ArrayLike,
    vectors: ArrayLike,
    k: int,
    metric: str = "euclidean",
    *,
    packed: bool | int = False,
    progress: bool | None = None,
    **kwargs: Any,
) -> Neighbors:
    """Find the `k` rows of `vectors` (m, d) nearest to one query (d,) or to each of many (n, d), exactly.

    The metrics and `packed` are those of `cdist`. The ids are row numbers, and ties go to the lower one.
    """
    k = positive_int("k", k)
    with _operands(queries, vectors, metric, kwargs, packed) as (batch, spec, left, right, resident):
        return nearest(batch, spec, left, right, k, resident=resident, progress=progress)


def radius_search(
    queries: ArrayLike,
    vectors: ArrayLike,
    radius: float,
    metric: str = "euclidean",
    *,
    packed: bool | int = False,
    progress: bool | None = None,
    **kwargs: Any,
) -> tuple[AnyArray, AnyArray, AnyArray]:
    """Find every row of `vectors` at most `radius` from each query, as (offsets, distances, ids).

    The hits of query i, nearest first, are at `offsets[i]:offsets[i + 1]`.
    """
    radius = threshold("radius", radius)
    with _operands(queries, vectors, metric, kwargs, packed) as (batch, spec, left, right, resident):
        return within(batch, spec, left, right, radius, resident=resident, progress=progress)


@contextmanager
def _operands(
    queries: ArrayLike,
    vectors: ArrayLike,
    metric_argument: object,
    options: dict[str, Any],
    packed: bool | int,
) -> Iterator[tuple[Batch, MetricSpec, Rows, Rows, bool]]:
    """Check the arguments, and name the row if the search meets NaN or inf."""
    right = real_matrix("vectors", vectors)
    arrays = {"queries": real_rows("queries", queries, right.shape[1]), "vectors": right}
    device = device_for(*arrays.values())
    check_width(device, vectors=right)
    if not right.shape[1] or len(right) > MAX_ITEMS:
        raise ValueError(
            f"vectors must have columns, and at most {MAX_ITEMS:,} rows, got shape {right.shape}"
        )
    resident = any(isinstance(array, DeviceArray) for array in arrays.values())
    bits = packed_bits(packed, arrays, device.max_dim)
    metric = resolve_metric(metric_argument, options, list(arrays.values()), bits)
    if metric.may_be_undefined:
        for name, array in arrays.items():
            refuse_non_finite(name, array)
        raise ValueError(
            "a search cannot rank NaN distances: w must be finite, V positive, and VI positive semi-definite"
        )
    if metric.invariance == "relabelling" and resident and not all(map(fits_float32, arrays.values())):
        arrays = {name: np.asarray(array) for name, array in arrays.items()}  # labels need both at hand
        metric = for_operands(metric, list(arrays.values()))
    if metric.invariance in ("truth", "relabelling"):  # narrowing would hide NaN and inf from the kernels
        for name, array in arrays.items():
            if isinstance(array, np.ndarray):
                refuse_non_finite(name, array)
    left_rows, right_rows = operand_rows(metric, device, bits, **arrays)
    # Kernels take a value past float32's range for inf, so the host need not look for one until they meet it.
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
