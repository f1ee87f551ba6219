"""`ShardedIndex`."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from distributed import Client, get_client
from numpy.typing import ArrayLike

import wgpukernels as wk

from ...inputs.ids import ids_for_rows
from ...metrics.resolution import index_dim, index_metric
from ._arrays import Array, is_lazy, kept_blocks, operands, row_blocks
from ._cluster import Cluster
from ._contents import Contents
from ._folder import Folder, read_folder, write_folder
from ._search import search_shards
from ._settings import KINDS, Settings
from ._shard import Shard
from ._versions import Versions


class ShardedIndex:
    """A search index that is spread over the workers of a `distributed` cluster.

    Each row block of `x` becomes an index of its own, called a shard. The constructor waits until all are
    built. A shard whose worker dies is made again from `x`, and from the client's record of later changes.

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
        if kind not in KINDS:
            raise ValueError(f"kind must be one of {', '.join(KINDS)}, got {kind!r}")
        (rows,) = operands(x=x)
        settings = Settings(kind, index_dim(metric, rows, packed), index_metric(metric).name, options)
        ids = np.arange(len(rows)) if ids is None else ids_for_rows(ids, len(rows))
        cluster = Cluster(client or get_client())
        with cluster.connected():
            blocks = kept_blocks(cluster.client, rows)
        shards = [Shard.of_block(cluster.journal, settings, block, held) for held, block in blocks]
        owners = np.repeat(np.arange(len(shards)), rows.chunks[0])
        contents = Contents.of(shards, ids, owners, np.arange(len(rows)))
        cluster.ask(shards)
        self._settings, self._cluster, self._versions = settings, cluster, Versions(cluster, contents)

    @property
    def dim(self) -> int:
        """The number of values in a row, or of bits if the rows are packed."""
        return self._settings.dim

    @property
    def metric(self) -> str:
        """The name of the metric."""
        return self._settings.metric

    @property
    def ids(self) -> Array:
        """A copy of the ids, in the order of insertion."""
        return self._versions.present.table.live_ids

    def __len__(self) -> int:
        return self._versions.present.table.total

    def __contains__(self, item: object) -> bool:
        return item in self._versions.present.table

    def __repr__(self) -> str:
        shards = f"{len(self._versions.present.shards)} {self._settings.kind} shards"
        return f"ShardedIndex({len(self):,} rows, dim={self.dim}, {shards})"

    def __getstate__(self) -> None:
        raise TypeError(
            "a ShardedIndex belongs to its client, so it cannot be pickled; use `save` and `load`"
        )

    def search(
        self,
        q: ArrayLike,
        k: int,
        *,
        ef: int | None = None,
        exact: bool = False,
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
        exact : bool
            Whether hnsw shards read every row, as flat ones always do.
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
        queries, options = self._settings.checked("q", q), dict[str, Any](oversample=oversample)
        if self._settings.kind == "hnsw":
            options |= {"ef": ef, "exact": exact}
        elif ef is not None:
            raise ValueError("ef is for kind='hnsw'; flat shards are searched exactly")
        filters = {"allow": allow, "exclude": exclude}
        return self._versions.read(
            lambda now: search_shards(self._cluster, now, queries, k, filters, options)
        )

    def add(self, x: ArrayLike, ids: ArrayLike | None = None, *, replace: bool = False) -> Array:
        """Add rows to the smallest shards. If the call fails, the index is as it was.

        Parameters
        ----------
        x : Dask array or array_like, (dim,) or (n, dim)
            The client keeps a copy in a temporary file, so `x` is not needed afterwards.
        ids : array_like of int, optional
            A non-negative id for each row. By default they count on from the largest ever used.
        replace : bool
            Whether a row may replace an earlier one that has its id. Otherwise that is an error.

        Returns
        -------
        int64 array, (n,)
            The rows' ids.

        Examples
        --------
        With a `distributed.Client` open:

        >>> from wgpukernels.integrations import dask as wkd
        >>> index = wkd.ShardedIndex([[0, 0], [3, 4]], ids=[10, 20])
        >>> index.add([9, 9]).tolist()
        [21]
        """
        count, blocks = self._new_rows(x)
        given = None if ids is None else ids_for_rows(ids, count)
        with self._versions.changing():
            table = self._versions.present.table
            new_ids = table.fresh_ids(count) if given is None else given
            self._versions.add(self._settings, table.extended(new_ids, replacing=bool(replace)), blocks)
        return new_ids

    def _new_rows(self, x: ArrayLike) -> tuple[int, Iterator[Array]]:
        """Count the rows of `x`, and give them in blocks. Of a lazy array, the client holds one at a time."""
        if not is_lazy(x) or np.ndim(x) != 2:
            rows = np.atleast_2d(self._settings.checked("x", x))
            return len(rows), iter([rows])
        (lazy,) = operands(x=x)

        def blocks() -> Iterator[Array]:
            futures = self._cluster.client.compute([block for _, block in row_blocks(lazy)])
            while futures:
                yield self._settings.checked("x", futures.pop(0).result())

        return len(lazy), blocks()

    def remove(self, ids: ArrayLike, *, missing: str = "raise") -> None:
        """Remove rows by their ids. Their memory is reclaimed once enough are gone.

        Parameters
        ----------
        ids : int or array_like of int
        missing : {"raise", "ignore"}
            What to do about an id that the index lacks.

        Examples
        --------
        With a `distributed.Client` open:

        >>> from wgpukernels.integrations import dask as wkd
        >>> index = wkd.ShardedIndex([[0, 0], [3, 4], [9, 9]])
        >>> index.remove([1, 99], missing="ignore")
        >>> index.ids.tolist()
        [0, 2]
        """
        with self._versions.changing():
            rows = self._versions.present.table.rows_to_remove(ids, missing)
            self._versions.remove(np.unique(rows[rows >= 0]))

    def save(self, folder: Folder) -> None:
        """Write the index into a folder on the client's machine, which `ShardedIndex.load` opens.

        The client also keeps a temporary copy, so a lost shard no longer needs the constructor's `x`.

        Parameters
        ----------
        folder : path
            It is made if need be. If the save fails, an older index there stays whole.

        Examples
        --------
        With a `distributed.Client` open:

        >>> from wgpukernels.integrations import dask as wkd
        >>> wkd.ShardedIndex([[0, 0], [3, 4]]).save("places")
        >>> len(wkd.ShardedIndex.load("places"))
        2
        """
        with self._versions.changing(forgets_x=True):
            write_folder(folder, self._cluster, self._settings, self._versions.present)

    @classmethod
    def load(cls, folder: Folder, client: Client | None = None) -> Self:
        """Open an index that `save` wrote, and spread its shards over the workers.

        Parameters
        ----------
        folder : path
            On the client's machine. It is not needed once this returns.
        client : distributed.Client, optional
            By default, the current one. It may have any number of workers.

        Returns
        -------
        ShardedIndex

        Examples
        --------
        With a `distributed.Client` open:

        >>> from wgpukernels.integrations import dask as wkd
        >>> wkd.ShardedIndex([[0, 0], [3, 4]], ids=[10, 20]).save("places")
        >>> wkd.ShardedIndex.load("places").search([3, 3], 1).ids.tolist()
        [20]
        """
        index, cluster = cls.__new__(cls), Cluster(client or get_client())
        settings, contents = read_folder(folder, cluster)
        index._settings, index._cluster, index._versions = settings, cluster, Versions(cluster, contents)
        return index
