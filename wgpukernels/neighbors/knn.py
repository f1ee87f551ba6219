"""Exact search of an array, with no index: `knn` and `radius_search`."""

from typing import Any

from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray
from ..inputs.scalars import positive_int
from ..inputs.sparse import is_sparse
from ..metrics.custom import Metric
from .boundary import read_radius, sparse_boundary
from .nearest import nearest
from .operands import dense_search_operands, sparse_search_operands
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
    k, inputs = positive_int("k", k), {"queries": queries, "vectors": vectors}
    if is_sparse(queries) or is_sparse(vectors):
        batch, spec, rows, resident = sparse_search_operands(inputs, metric, kwargs, packed)
        return SparseSearch(batch, spec, *rows, resident=resident, progress=progress).nearest(k)
    with dense_search_operands(inputs, metric, kwargs, packed, k) as (batch, spec, left, right, resident):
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
    radius, inputs = read_radius(radius), {"queries": queries, "vectors": vectors}
    if is_sparse(queries) or is_sparse(vectors):
        batch, spec, rows, resident = sparse_search_operands(inputs, metric, kwargs, packed)
        spec, boundary = sparse_boundary(spec, radius, *(each.matrix for each in rows))
        return SparseSearch(batch, spec, *rows, resident=resident, progress=progress).within(boundary)
    with dense_search_operands(inputs, metric, kwargs, packed) as (batch, spec, left, right, resident):
        return within(batch, spec, left, right, radius, resident=resident, progress=progress)
