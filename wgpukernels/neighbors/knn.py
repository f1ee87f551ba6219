"""`knn` and `radius_search`."""

import math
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
from ..inputs.sparse import is_sparse
from ..metrics.custom import Metric
from ..metrics.resolution import for_operands, operand_rows, resolve_metric, sparse_metric
from ..metrics.spec import MetricSpec
from ..reduction.functions import frobenius_norm
from ..runtime.array import DeviceArray, device_for
from ..runtime.launcher import Batch
from ..selection.lists import MAX_ITEMS
from ..sparse.pairs import SparsePairs
from ..sparse.rows import sparse_operands
from .exact import NotFiniteError
from .nearest import nearest
from .radius import within
from .results import Neighbors
from .sparse_search import SparseSearch


def knn(
    queries: ArrayLike,
    vectors: ArrayLike,
    k: int,
    metric: str | Metric = "euclidean",
    *,
    packed: bool | int = False,
    progress: bool | None = None,
    **kwargs: Any,
) -> Neighbors:
    """Find the `k` rows of `vectors` (m, d) nearest to one query (d,) or to each of many (n, d), exactly.

    The metrics and `packed` are those of `cdist`. The ids are row numbers, and ties go to the lower one.
    """
    k = positive_int("k", k)
    if search := _sparse_search(queries, vectors, metric, kwargs, packed, progress):
        return search.nearest(k)
    with _operands(queries, vectors, metric, kwargs, packed) as (batch, spec, left, right, resident):
        return nearest(batch, spec, left, right, k, resident=resident, progress=progress)


def radius_search(
    queries: ArrayLike,
    vectors: ArrayLike,
    radius: float,
    metric: str | Metric = "euclidean",
    *,
    packed: bool | int = False,
    progress: bool | None = None,
    **kwargs: Any,
) -> tuple[AnyArray, AnyArray, AnyArray]:
    """Find every row of `vectors` at most `radius` from each query, as (offsets, distances, ids).

    The hits of query i, nearest first, are at `offsets[i]:offsets[i + 1]`.
    """
    radius = threshold("radius", radius)
    if search := _sparse_search(queries, vectors, metric, kwargs, packed, progress):
        return search.within(radius)
    with _operands(queries, vectors, metric, kwargs, packed) as (batch, spec, left, right, resident):
        return within(batch, spec, left, right, radius, resident=resident, progress=progress)


def _sparse_search(
    queries: ArrayLike,
    vectors: ArrayLike,
    metric_argument: object,
    options: dict[str, Any],
    packed: bool | int,
    progress: bool | None,
) -> SparseSearch | None:
    if not (is_sparse(queries) or is_sparse(vectors)):
        return None
    metric, batch = sparse_metric(metric_argument, options, packed), Batch(device_for(queries, vectors))
    left, right = sparse_operands(metric, batch.device, {"queries": queries, "vectors": vectors})
    _check_vectors(right.matrix.shape)
    if metric.invariance == "truth":  # the kernels would see NaN and inf as true
        left.matrix.refuse_non_finite()
        right.matrix.refuse_non_finite()
    resident = isinstance(queries, DeviceArray) or isinstance(vectors, DeviceArray)
    return SparseSearch(
        SparsePairs(batch, metric, left, right, search=True), resident=resident, progress=progress
    )


def _check_vectors(shape: tuple[int, ...]) -> None:
    if not shape[1] or shape[0] > MAX_ITEMS:
        raise ValueError(f"vectors must have columns, and at most {MAX_ITEMS:,} rows, got shape {shape}")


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
    _check_vectors(right.shape)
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
    if metric.formula.user_code:  # the search takes a NaN for a distance to leave out
        for name, array in arrays.items():
            if isinstance(array, np.ndarray) or not math.isfinite(frobenius_norm(array)):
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
