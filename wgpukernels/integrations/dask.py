"""Distances and search over Dask arrays, for more GPUs or machines than one. Needs the `dask` extra."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask import delayed, is_dask_collection
from dask.sizeof import sizeof
from distributed import Client, get_client, wait
from numpy.typing import ArrayLike, NDArray

import wgpukernels as wk

from ..inputs.arrays import real_array, real_rows
from ..inputs.bits import checked_bit_rows
from ..inputs.ids import check_distinct, filter_ids, id_array, per_query
from ..metrics.resolution import index_dim, index_metric, metric_name

__all__ = ["ShardedIndex", "cdist", "knn"]

_Array = NDArray[Any]
_Index = wk.FlatIndex | wk.HNSWIndex

_INDEX_KINDS: dict[str, type[_Index]] = {"flat": wk.FlatIndex, "hnsw": wk.HNSWIndex}
_SCALED_BY = {"seuclidean": "V", "mahalanobis": "VI"}
_MERGED_AT_ONCE = 8
# Queries are sent in pieces of this size, because Dask warns of a task that carries 10 MB.
_QUERY_BYTES = 8_000_000

# Tell Dask an index's true size. It would otherwise count a few bytes, and move it to any idle worker.
for _kind in _INDEX_KINDS.values():
    sizeof.register(_kind, lambda index: index.nbytes)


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
    left, right = _operands(XA=XA, XB=XB)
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
    if (lazy := _lazy("queries", queries)).ndim == 1:
        found = knn(lazy[None], vectors, k, metric, **kwargs)
        return wk.Neighbors(found.distances[0], found.ids[0])
    left, right = _operands(queries=lazy, vectors=vectors)
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 1:
        raise ValueError(f"k must be an integer of at least 1, got {k!r}")
    options, vector_blocks = _options(metric, kwargs, left, right), list(_blocks(right))
    distances: list[da.Array] = []
    ids: list[da.Array] = []
    for asked, block in _blocks(left):
        hits = [delayed(_knn)(block, asked, rows, held, k, metric, options) for held, rows in vector_blocks]
        while len(hits) > 1:
            starts = range(0, len(hits), _MERGED_AT_ONCE)
            hits = [delayed(_merge)(hits[start : start + _MERGED_AT_ONCE]) for start in starts]
        distances.append(da.from_delayed(hits[0][0], (len(asked), k), np.float32))
        ids.append(da.from_delayed(hits[0][1], (len(asked), k), np.int64))
    return wk.Neighbors(da.concatenate(distances), da.concatenate(ids))


class ShardedIndex:
    """A search index that is spread over the workers of a `distributed` cluster.

    Each row block of `x` becomes an index of its own, called a shard. The constructor waits until all are
    built, and a shard whose worker dies is built again from `x`.

    Parameters
    ----------
    x : Dask array or array_like, (n, d)
    metric : str
        Any that an index takes.
    kind : {"flat", "hnsw"}
        Whether each shard is a `FlatIndex` or an `HNSWIndex`.
    ids : array_like, (n,), optional
        A distinct integer for each row. By default the ids are row numbers.
    packed : bool or int
        As in `wgpukernels.cdist`, for the metrics hamming and jaccard.
    client : distributed.Client, optional
        By default, the current one.
    **options
        Further arguments of each shard's index, such as `storage`.

    Examples
    --------
    With a `distributed.Client` open:

    >>> import dask.array as da
    >>> from wgpukernels.integrations import dask as wkd
    >>> wkd.ShardedIndex(da.eye(6, chunks=3), "cosine")
    ShardedIndex(6 rows, dim=6, 2 flat shards)
    """

    def __init__(
        self,
        x: ArrayLike,
        metric: str = "euclidean",
        *,
        kind: str = "flat",
        ids: ArrayLike | None = None,
        packed: bool | int = False,
        client: Client | None = None,
        **options: Any,
    ) -> None:
        if kind not in _INDEX_KINDS:
            raise ValueError(f"kind must be one of {', '.join(_INDEX_KINDS)}, got {kind!r}")
        (rows,) = _operands(x=x)
        given = None if ids is None else _distinct_ids(id_array("ids", ids), len(rows))
        dim, self._has_bits = index_dim(metric, rows, packed), index_metric(metric).indexes_bits
        self._client, self._shape, self._kind = client or get_client(), (len(rows), dim), kind
        make = partial(_INDEX_KINDS[kind], dim, metric, **options)
        # Shards are futures, so that Dask can recompute one that is lost. An actor or scattered data would
        # die with its worker.
        self._shards = self._client.compute(
            [
                delayed(_shard)(make, block, held, held if given is None else given[held.start : held.stop])
                for held, block in _blocks(rows)
            ]
        )
        self._holders()

    @property
    def dim(self) -> int:
        """The number of values in a row, or of bits if the rows are packed."""
        return int(self._shape[1])

    def __len__(self) -> int:
        return int(self._shape[0])

    def __repr__(self) -> str:
        return f"ShardedIndex({len(self):,} rows, dim={self.dim}, {len(self._shards)} {self._kind} shards)"

    def search(
        self,
        q: ArrayLike,
        k: int,
        *,
        ef: int | None = None,
        allow: Any = None,
        exclude: Any = None,
        oversample: float | None = None,
    ) -> wk.Neighbors:
        """Find each query's `k` nearest rows, by searching every shard and merging their hits.

        Parameters
        ----------
        q : array_like, (d,) or (n, d)
        k : int
            The number of neighbours.
        ef : int, optional
            As in `HNSWIndex.search`. Only hnsw shards take it.
        allow, exclude : array_like, optional
            The only ids to consider, and ids to leave out. Each is one collection for all the queries, or a
            list with one for each query. Neither can be a `Filter`.
        oversample : float, optional
            As in the shards' own `search`.

        Returns
        -------
        Neighbors
            `distances` and `ids` as NumPy arrays, each (k,) or (n, k), nearest first.

        Examples
        --------
        With a `distributed.Client` open:

        >>> import dask.array as da
        >>> from wgpukernels.integrations import dask as wkd
        >>> index = wkd.ShardedIndex(da.arange(6, chunks=3)[:, None])
        >>> index.search([2.75], 2, exclude=[2]).ids.tolist()
        [3, 4]
        """
        checked = checked_bit_rows if self._has_bits else real_rows
        queries, client = np.asarray(checked("q", q, self.dim)), self._client
        if ef is not None and self._kind != "hnsw":
            raise ValueError("ef is for kind='hnsw'; flat shards are searched exactly")
        submit, rows, holders = partial(client.submit, pure=False), np.atleast_2d(queries), self._holders()
        filters = {
            name: self._filter(name, each, len(rows))
            for name, each in (("allow", allow), ("exclude", exclude))
        }
        shared = {name: each for name, each in filters.items() if not isinstance(each, list)}
        options = submit(dict, **shared, oversample=oversample, **{} if ef is None else {"ef": ef})
        step, merged = max(_QUERY_BYTES // (rows.itemsize * rows.shape[1]), 1), []
        for first in range(0, max(len(rows), 1), step):
            asked = range(len(rows))[first : first + step]
            part = submit(np.asarray, rows[first : first + step])
            own = submit(
                dict,
                **{
                    name: each[first : first + step]
                    for name, each in filters.items()
                    if isinstance(each, list)
                },
            )
            # The query goes to the shard, and elsewhere only if that worker is lost.
            found = [
                submit(
                    _search,
                    shard,
                    part,
                    asked,
                    k,
                    options,
                    own,
                    workers=workers,
                    allow_other_workers=bool(workers),
                )
                for shard, workers in zip(self._shards, holders, strict=True)
            ]
            merged.append(submit(_merge, found))
        distances, ids = (np.concatenate(parts) for parts in zip(*client.gather(merged), strict=True))
        return wk.Neighbors(distances, ids) if queries.ndim == 2 else wk.Neighbors(distances[0], ids[0])

    def _filter(self, name: str, value: Any, queries: int) -> _Array | list[_Array | None] | None:
        """Read `allow` or `exclude` as an array of ids, or as a list with one such array for each query.

        Repeats are dropped, so that no shard can mistake a run of 0s and 1s for a mask.
        """

        def ids(name: str, value: Any) -> _Array | None:
            if isinstance(value, wk.Filter):
                raise TypeError(f"{name} is a Filter, which belongs to one index; pass the shards its ids")
            return None if value is None else np.unique(filter_ids(name, value, [len(self)]))

        if (entries := per_query(name, value, queries)) is None:
            return ids(name, value)
        return [ids(f"{name}[{query}]", entry) for query, entry in enumerate(entries)]

    def _holders(self) -> list[Sequence[str] | None]:
        """Wait for the shards, and give the workers that hold each. A failed build raises its error here."""
        wait(self._shards)
        for shard in self._shards:
            if shard.status == "error":
                shard.result()
        held = self._client.who_has(self._shards)
        return [held.get(shard.key) or None for shard in self._shards]


def _lazy(name: str, value: ArrayLike) -> da.Array:
    """Turn an argument into a Dask array, without reading a Dask collection or a Zarr or HDF5 array."""
    dtype = getattr(value, "dtype", None)
    in_memory = isinstance(value, np.ndarray | wk.DeviceArray)
    in_file = isinstance(dtype, np.dtype) and not dtype.hasobject and not in_memory
    return da.asarray(value if in_file or is_dask_collection(value) else np.asarray(real_array(name, value)))


def _operands(**values: ArrayLike) -> list[da.Array]:
    """Check that the arguments are matrices of one width, and rechunk them so that no row is split."""
    arrays = {name: _lazy(name, value) for name, value in values.items()}
    for name, array in arrays.items():
        if np.isnan(array.shape).any():
            raise ValueError(f"{name} has blocks of unknown size; call {name}.compute_chunk_sizes() first")
        if array.ndim != 2:
            raise ValueError(f"{name} must be 2-D, with one vector a row, got shape {array.shape}")
    if len({array.shape[1] for array in arrays.values()}) > 1:
        shapes = " and ".join(str(array.shape) for array in arrays.values())
        raise ValueError(f"{' and '.join(arrays)} must have the same number of columns, got shapes {shapes}")
    return [array.rechunk({1: -1}) for array in arrays.values()]


def _blocks(array: da.Array) -> Iterator[tuple[range, Any]]:
    first = 0
    for count, block in zip(array.chunks[0], array.to_delayed()[:, 0], strict=True):
        yield range(first, first + count), block
        first += count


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


def _scales(spread: _Array, name: str, rows: int) -> _Array:
    variances = spread if name == "V" else spread.diagonal()
    if (constant := np.flatnonzero(variances == 0)).size:
        raise ValueError(f"column {constant[0]} is constant, so it gives no scale; drop it or pass {name}=")
    if name == "VI" and rows <= len(variances):
        raise ValueError(f"{rows} rows are too few for the covariance of {len(variances)} columns; pass VI=")
    return spread if name == "V" else np.linalg.inv(spread)


def _distinct_ids(ids: _Array, rows: int) -> _Array:
    if ids.shape != (rows,):
        raise ValueError(f"ids must have one id for each of the {rows:,} rows of x, got shape {ids.shape}")
    check_distinct(ids, " in ids")
    return ids


@contextmanager
def _counting_from(**blocks: range) -> Iterator[None]:
    """Add to an error that names a row where its block starts, since it counts rows within the block."""
    try:
        yield
    except ValueError as error:
        starts = " and ".join(f"row {rows.start} of {name}" for name, rows in blocks.items() if rows.start)
        if starts and str(error).startswith("row "):
            raise ValueError(f"{error}, counting from {starts}") from None
        raise


def _cdist(left: _Array, right: _Array, metric: str | wk.Metric, options: dict[str, Any]) -> _Array:
    return np.asarray(wk.cdist(left, right, metric, progress=False, **options))


def _knn(
    queries: _Array,
    asked: range,
    vectors: _Array,
    held: range,
    k: int,
    metric: str | wk.Metric,
    options: dict[str, Any],
) -> wk.Neighbors:
    with _counting_from(queries=asked, vectors=held):
        distances, ids = map(np.asarray, wk.knn(queries, vectors, k, metric, progress=False, **options))
    return wk.Neighbors(distances, np.where(ids < 0, ids, ids + held.start))


def _shard(make: partial[_Index], rows: _Array, held: range, ids: ArrayLike) -> _Index:
    index = make()
    with _counting_from(x=held):
        index.add(rows, ids, progress=False)
    return index


def _search(
    index: _Index, queries: _Array, asked: range, k: int, options: dict[str, Any], own: dict[str, Any]
) -> wk.Neighbors:
    with _counting_from(q=asked):
        return index.search(queries, k, progress=False, **options, **own)


def _merge(parts: list[wk.Neighbors]) -> wk.Neighbors:
    """Merge several blocks' hits for the same queries into the k nearest of them all.

    `topk` is stable and ranks NaN last, so ties go to the earlier block, and padding after any hit.
    """
    distances, ids = (np.hstack(arrays) for arrays in zip(*parts, strict=True))
    k = distances.shape[1] // len(parts)
    places = np.asarray(wk.topk(np.where(ids < 0, np.float32(np.nan), distances), k, largest=False)[1])
    return wk.Neighbors(np.take_along_axis(distances, places, 1), np.take_along_axis(ids, places, 1))
