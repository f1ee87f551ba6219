"""`cdist` and `knn` as lazy Dask arrays."""

from typing import Any

import dask.array as da
import numpy as np
from dask import delayed
from numpy.typing import ArrayLike

import wgpukernels as wk

from ...metrics.resolution import metric_name
from ._arrays import Array, counting_from, lazy_array, operands, row_blocks

_SCALED_BY = {"seuclidean": "V", "mahalanobis": "VI"}
_MERGED_AT_ONCE = 8


def cdist(XA: ArrayLike, XB: ArrayLike, metric: str | wk.Metric = "euclidean", **kwargs: Any) -> da.Array:
    """Describe the distances from each row of `XA` to each row of `XB` as a lazy Dask array.

    Parameters
    ----------
    XA : Dask array or array_like, (n, d)
    XB : Dask array or array_like, (m, d)
    metric, **kwargs
        As in `wgpukernels.cdist`, but with no `out` or `progress`. A default `V` or `VI` comes from all the
        rows.

    Returns
    -------
    float32 Dask array, (n, m)
        One task computes each pair of row blocks.

    Examples
    --------
    >>> import dask.array as da
    >>> from wgpukernels.integrations import dask as wkd
    >>> x = da.arange(4, chunks=2)[:, None]
    >>> wkd.cdist([[1]], x, "cityblock").compute().tolist()
    [[1.0, 0.0, 1.0, 2.0]]
    """
    left, right = operands(XA=XA, XB=XB)
    options = _options(metric, kwargs, left, right)
    meta = np.empty((0, 0), np.float32)
    return da.blockwise(
        _cdist, "ij", left, "ik", right, "jk", concatenate=True, meta=meta, metric=metric, options=options
    )


def knn(
    queries: ArrayLike, vectors: ArrayLike, k: int, metric: str | wk.Metric = "euclidean", **kwargs: Any
) -> wk.Neighbors:
    """Describe an exact search for each query's `k` nearest rows as two lazy Dask arrays.

    Parameters
    ----------
    queries : Dask array or array_like, (d,) or (n, d)
    vectors : Dask array or array_like, (m, d)
    k : int
        The number of neighbours.
    metric, **kwargs
        As in `wgpukernels.knn`, but with no `progress`.

    Returns
    -------
    Neighbors
        `distances` and `ids`, each (k,) or (n, k). Compute them together, or the search runs twice.

    Examples
    --------
    >>> import dask
    >>> import dask.array as da
    >>> from wgpukernels.integrations import dask as wkd
    >>> x = da.arange(6, chunks=3)[:, None]
    >>> distances, ids = dask.compute(*wkd.knn([2.75], x, 2, "cityblock"))
    >>> distances.tolist(), ids.tolist()
    ([0.25, 0.75], [3, 2])
    """
    if (lazy := lazy_array("queries", queries)).ndim == 1:
        found = knn(lazy[None], vectors, k, metric, **kwargs)
        return wk.Neighbors(found.distances[0], found.ids[0])
    left, right = operands(queries=lazy, vectors=vectors)
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 1:
        raise ValueError(f"k must be an integer of at least 1, got {k!r}")
    options, vector_blocks = _options(metric, kwargs, left, right), list(row_blocks(right))
    distances: list[da.Array] = []
    ids: list[da.Array] = []
    for asked, block in row_blocks(left):
        hits = [delayed(_knn)(block, asked, rows, held, k, metric, options) for held, rows in vector_blocks]
        while len(hits) > 1:
            starts = range(0, len(hits), _MERGED_AT_ONCE)
            hits = [delayed(_merge)(hits[start : start + _MERGED_AT_ONCE]) for start in starts]
        distances.append(da.from_delayed(hits[0][0], (len(asked), k), np.float32))
        ids.append(da.from_delayed(hits[0][1], (len(asked), k), np.int64))
    return wk.Neighbors(da.concatenate(distances), da.concatenate(ids))


def _options(metric: str | wk.Metric, given: dict[str, Any], left: da.Array, right: da.Array) -> Any:
    """Prepare the metric's options for the tasks.

    A default V or VI is computed here from all the rows, or each pair of blocks would use its own.
    """
    if eager := given.keys() & {"out", "progress"}:
        raise TypeError(f"a lazy call takes no {min(eager)}=; use Dask's own `store` and progress bars")
    needed = _SCALED_BY.get(metric_name(metric) or "")
    if needed and given.get(needed) is None:
        rows = da.concatenate([left.astype(np.float64), right.astype(np.float64)])
        centred = rows - rows.sum(axis=0) / len(rows)  # Dask's `var` is NaN if a block is empty
        spread = ((centred**2).sum(axis=0) if needed == "V" else centred.T @ centred) / (len(rows) - 1)
        given = given | {needed: delayed(_scales)(spread, needed, len(rows))}
    return delayed(given)


def _scales(spread: Array, name: str, rows: int) -> Array:
    variances = spread if name == "V" else spread.diagonal()
    if (constant := np.flatnonzero(variances == 0)).size:
        raise ValueError(f"column {constant[0]} is constant, so it gives no scale; drop it or pass {name}=")
    if name == "VI" and rows <= len(variances):
        raise ValueError(f"{rows} rows are too few for the covariance of {len(variances)} columns; pass VI=")
    return spread if name == "V" else np.linalg.inv(spread)


def _cdist(left: Array, right: Array, metric: str | wk.Metric, options: dict[str, Any]) -> Array:
    return np.asarray(wk.cdist(left, right, metric, progress=False, **options))


def _knn(
    queries: Array,
    asked: range,
    vectors: Array,
    held: range,
    k: int,
    metric: str | wk.Metric,
    options: dict[str, Any],
) -> wk.Neighbors:
    with counting_from(queries=asked, vectors=held):
        distances, ids = map(np.asarray, wk.knn(queries, vectors, k, metric, progress=False, **options))
    return wk.Neighbors(distances, np.where(ids < 0, ids, ids + held.start))


def _merge(parts: list[wk.Neighbors]) -> wk.Neighbors:
    """Merge several blocks' hits for the same queries into the k nearest of them all.

    `topk` is stable and ranks NaN last, so ties go to the earlier block, and padding after any hit.
    """
    distances, ids = (np.hstack(arrays) for arrays in zip(*parts, strict=True))
    k = distances.shape[1] // len(parts)
    places = np.asarray(wk.topk(np.where(ids < 0, np.float32(np.nan), distances), k, largest=False)[1])
    return wk.Neighbors(np.take_along_axis(distances, places, 1), np.take_along_axis(ids, places, 1))
