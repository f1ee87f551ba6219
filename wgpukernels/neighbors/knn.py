"""Exact search of an array, with no index: `knn` and `radius_search`."""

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
from ..inputs.scalars import positive_int
from ..inputs.sparse import is_sparse
from ..metrics.custom import Metric
from ..metrics.resolution import for_operands, operand_rows, resolve_metric, sparse_metric
from ..metrics.spec import MetricSpec
from ..metrics.wide import widened
from ..reduction.functions import frobenius_norm
from ..runtime.array import DeviceArray, device_for
from ..runtime.host import empty_on_host
from ..runtime.submit.launcher import Batch
from ..selection.lists import MAX_ITEMS
from ..sparse.rows import SparseRows, sparse_operands
from .boundary import read_radius, sparse_boundary
from .exact import NotFiniteError
from .nearest import SIZE_ADVICE, nearest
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
    """Find the `k` rows of `vectors` that are nearest to each query, by exact search.

    Parameters
    ----------
    queries : array_like or sparse matrix, (d,) or (n, d)
    vectors : array_like or sparse matrix, (m, d)
    k : int
        The number of neighbours. Places past the m rows hold the distance inf and the id -1.
    metric, packed, **kwargs
        As in `cdist`.
    progress : bool, optional
        Whether to show a progress bar. By default long work shows one on a terminal.

    Returns
    -------
    Neighbors
        `distances` and `ids`, each (k,) or (n, k), nearest first, and on the device if an input is. The ids
        are row numbers, and ties go to the lower one.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> wk.knn([[0, 0], [9, 9]], [[1, 0], [8, 8], [3, 3]], 2).ids.tolist()
    [[0, 2], [1, 2]]
    """
    k = positive_int("k", k)
    if is_sparse(queries) or is_sparse(vectors):
        batch, spec, rows, resident = _sparse_operands(queries, vectors, metric, kwargs, packed)
        return SparseSearch(batch, spec, *rows, resident=resident, progress=progress).nearest(k)
    with _operands(queries, vectors, metric, kwargs, packed, k) as (batch, spec, left, right, resident):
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
    """Find every row of `vectors` that is at most `radius` from each query.

    Parameters
    ----------
    queries : array_like or sparse matrix, (d,) or (n, d)
    vectors : array_like or sparse matrix, (m, d)
    radius : float
        A pair at exactly this distance is a hit. So may be one that is past it by float32's rounding, and
        its distance is then given as the radius.
    metric, packed, **kwargs
        As in `cdist`.
    progress : bool, optional
        Whether to show a progress bar. By default long work shows one on a terminal.

    Returns
    -------
    offsets : int64 array, (n + 1,)
        The hits of query i, nearest first, are at `offsets[i]:offsets[i + 1]` of the other two.
    distances : float32 array
        Each is at most `radius`.
    ids : int64 array
        The hits' row numbers.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> offsets, distances, ids = wk.radius_search([[0, 0]], [[0.1, 0], [0.2, 0], [0, 0]], 0.1)
    >>> offsets.tolist(), ids.tolist()
    ([0, 2], [2, 0])
    """
    radius = read_radius(radius)
    if is_sparse(queries) or is_sparse(vectors):
        batch, spec, rows, resident = _sparse_operands(queries, vectors, metric, kwargs, packed)
        spec, boundary = sparse_boundary(spec, radius, *(each.matrix for each in rows))
        return SparseSearch(batch, spec, *rows, resident=resident, progress=progress).within(boundary)
    with _operands(queries, vectors, metric, kwargs, packed) as (batch, spec, left, right, resident):
        return within(batch, spec, left, right, radius, resident=resident, progress=progress)


def _sparse_operands(
    queries: ArrayLike,
    vectors: ArrayLike,
    metric_argument: object,
    options: dict[str, Any],
    packed: bool | int,
) -> tuple[Batch, MetricSpec, tuple[SparseRows, SparseRows], bool]:
    metric, batch = sparse_metric(metric_argument, options, packed), Batch(device_for(queries, vectors))
    left, right = sparse_operands(metric, batch.device, {"queries": queries, "vectors": vectors})
    _check_vectors(right.matrix.shape)
    if metric.invariance == "truth":  # the kernels would see NaN and inf as true
        left.matrix.refuse_non_finite()
        right.matrix.refuse_non_finite()
    resident = isinstance(queries, DeviceArray) or isinstance(vectors, DeviceArray)
    return batch, metric, (left, right), resident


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
    k: int = 0,
) -> Iterator[tuple[Batch, MetricSpec, Rows, Rows, bool]]:
    """Check a dense search's arguments, and yield what it needs to run.

    If the search then meets NaN or inf, the error names the row. If `k` hits for each query would not fit in
    memory, the call is refused before any row is read.
    """
    right = real_matrix("vectors", vectors)
    arrays = {"queries": real_rows("queries", queries, right.shape[1]), "vectors": right}
    device = device_for(*arrays.values())
    check_width(device, vectors=right)
    _check_vectors(right.shape)
    resident = any(isinstance(array, DeviceArray) for array in arrays.values())
    if not resident:
        empty_on_host((*arrays["queries"].shape[:-1], k), np.int64, SIZE_ADVICE)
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
            if isinstance(array, np.ndarray) or not math.isfinite(frobenius_norm(array)):
                refuse_non_finite(name, array)
    left_rows, right_rows = operand_rows(metric, device, bits, **arrays)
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
