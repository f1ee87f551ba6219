"""`knn` and `radius_search`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arguments import AnyArray, positive_int, real_matrix, real_rows, threshold
from ..distance.metrics import Metric, resolve_metric
from ..distance.narrowing import fits_float32, narrowed_rows
from ..distance.tiling import check_width
from ..rows import Rows, refuse_non_finite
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
    progress: bool | None = None,
    **kwargs: Any,
) -> Neighbors:
    """Find the `k` rows of `vectors` (m, d) nearest to one query (d,) or to each of many (n, d), exactly.

    The metrics are those of `cdist`. The ids are row numbers, and ties go to the lower one.
    """
    k = positive_int("k", k)
    row, p = resolve_metric(metric, kwargs)
    with _operands(queries, vectors, row) as (batch, left, right, resident):
        return nearest(batch, row, p, left, right, k, resident=resident, progress=progress)


def radius_search(
    queries: ArrayLike,
    vectors: ArrayLike,
    radius: float,
    metric: str = "euclidean",
    *,
    progress: bool | None = None,
    **kwargs: Any,
) -> tuple[AnyArray, AnyArray, AnyArray]:
    """Find every row of `vectors` at most `radius` from each query, as (offsets, distances, ids).

    The hits of query i, nearest first, are at `offsets[i]:offsets[i + 1]`.
    """
    radius = threshold("radius", radius)
    row, p = resolve_metric(metric, kwargs)
    with _operands(queries, vectors, row) as (batch, left, right, resident):
        return within(batch, row, p, left, right, radius, resident=resident, progress=progress)


@contextmanager
def _operands(
    queries: ArrayLike, vectors: ArrayLike, metric: Metric
) -> Iterator[tuple[Batch, Rows, Rows, bool]]:
    """Check the arguments, and name the row if the search meets NaN or inf."""
    right = real_matrix("vectors", vectors)
    arrays = {"queries": real_rows("queries", queries, right.shape[1]), "vectors": right}
    device = device_for(*arrays.values())
    check_width(device.limits, vectors=right)
    if not right.shape[1] or len(right) > MAX_ITEMS:
        raise ValueError(
            f"vectors must have columns, and at most {MAX_ITEMS:,} rows, got shape {right.shape}"
        )
    resident = any(isinstance(array, DeviceArray) for array in arrays.values())
    if metric.invariance == "relabelling" and not all(map(fits_float32, arrays.values())):
        arrays = {name: np.asarray(array) for name, array in arrays.items()}  # labels need both at hand
    if metric.invariance in ("truth", "relabelling"):  # narrowing would hide NaN and inf from the kernels
        for name, array in arrays.items():
            if isinstance(array, np.ndarray):
                refuse_non_finite(name, array)
    left_rows, right_rows = narrowed_rows(metric.invariance, **arrays)
    try:
        yield Batch(device), left_rows, right_rows, resident
    except NotFiniteError:
        for name, array in arrays.items():
            refuse_non_finite(name, array)
        raise
