"""`HNSWIndex`, `hnsw_build` and `hnsw_search`."""

from collections.abc import Callable
from typing import Any, BinaryIO, Self

from numpy.typing import ArrayLike, DTypeLike

from ..index.base import Index
from ..index.codecs.table import codecs_for
from ..index.files.snapshots import Path, Saved, Snapshot, State
from ..index.files.writing import write_whole
from ..index.ids.filters import Filters
from ..index.search.awaiting import search_async
from ..index.search.plan import EXACT_EF
from ..index.tracebacks import frees_on_async_error, frees_on_error
from ..inputs.arrays import real_matrix
from ..inputs.scalars import positive_int, whole_number
from ..metrics.resolution import index_dim, index_metric
from ..metrics.spec import MetricSpec
from ..neighbors.results import Neighbors
from ..runtime.array import device_for
from ..runtime.device import current_device
from ..runtime.flags import flag
from .build.growth import Growth
from .build.removal import without_removed
from .graph import DEFAULT_EF, Foreign, check_widths
from .interchange.faiss_format import make_faiss, read_faiss_graph
from .interchange.hnswlib_format import read_hnswlib, write_hnswlib
from .interchange.sources import chosen_metric, reading
from .recall import least_ef
from .resident import ResidentGraph
from .snapshot import graph_state, saved_graph
from .walks import Walks

_INT_MAX = 2**31 - 1  # Faiss's settings are C ints
_SETTINGS = ("ef_construction", "ef", "seed")  # as a file names them, and as `_adopt` takes them


class HNSWIndex(Index[ResidentGraph]):
    """An index that finds nearly the nearest rows by walking a graph, which is built and kept on the GPU.

    Parameters
    ----------
    dim, metric, storage, refine
        As in `FlatIndex`.
    M : int
        The most links of a node on each upper layer. The base layer has twice as many.
    ef_construction : int
        The width of the beam that finds a new node's links. A wider one builds a better graph, more slowly.
    ef : int
        The width of the beam in a search that names none.
    seed : int
        The same rows, calls and seed give the same graph on one device.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> index = wk.HNSWIndex(2, M=8)
    >>> ids = index.add([[0, 0], [3, 4], [9, 9]])
    >>> index.search([8, 8], 1).ids.tolist()
    [2]
    """

    _KIND, _VERSION = "hnsw", 2

    def __init__(
        self,
        dim: int,
        metric: str = "euclidean",
        *,
        M: int = 16,
        ef_construction: int = 200,
        ef: int = DEFAULT_EF,
        storage: DTypeLike | None = None,
        refine: DTypeLike | None = None,
        seed: int = 0,
    ) -> None:
        dim, spec, M = positive_int("dim", dim), index_metric(metric), positive_int("M", M)
        check_widths(2 * M, M)
        codecs = codecs_for(spec, storage, refine)
        graph = ResidentGraph.empty(current_device(), dim, spec, (2 * M, M), codecs)
        self._adopt(graph, ef_construction, ef, seed)

    def _adopt(self, graph: ResidentGraph, ef_construction: int, ef: int, seed: int) -> None:
        super().__init__(graph, Walks)
        self.ef = ef
        self._ef_construction = positive_int("ef_construction", ef_construction)
        self._seed = whole_number("seed", seed, 0)

    @classmethod
    def from_faiss(cls, index: Any, metric: str | None = None) -> Self:
        """Copy a Faiss HNSW index, with its graph, ids and `ef`.

        Parameters
        ----------
        index : faiss.Index, path or binary file object
            With Flat, SQfp16 or SQ8 rows, and perhaps under IDMap and L2norm.
        metric : str, optional
            By default the index's own, where L2norm is cosine. Any index of unit rows may be "cosine".

        Returns
        -------
        HNSWIndex

        Examples
        --------
        >>> import faiss
        >>> import numpy as np
        >>> import wgpukernels as wk
        >>> theirs = faiss.IndexHNSWFlat(3, 8)
        >>> theirs.add(np.eye(3, dtype=np.float32))
        >>> wk.HNSWIndex.from_faiss(theirs).search([0, 1, 0], 1).ids.tolist()
        [1]
        """
        return cls._import(read_faiss_graph, index, metric)

    @classmethod
    def from_hnswlib(cls, index_or_path: Any, metric: str | None = None) -> Self:
        """Copy an hnswlib index, with its graph and labels. Its deleted rows are never returned.

        Parameters
        ----------
        index_or_path : hnswlib.Index, path or binary file object
        metric : str, optional
            A file needs this, since it does not record its metric.

        Returns
        -------
        HNSWIndex

        Examples
        --------
        >>> import hnswlib
        >>> import wgpukernels as wk
        >>> theirs = hnswlib.Index("l2", 2)
        >>> theirs.init_index(10)
        >>> theirs.add_items([[0, 0], [3, 4]], [10, 20])
        >>> wk.HNSWIndex.from_hnswlib(theirs).search([3, 3], 1).ids.tolist()
        [20]
        """
        return cls._import(read_hnswlib, index_or_path, metric)

    @classmethod
    def _import(cls, read: Callable[[Any], Foreign], source: Any, metric: str | None) -> Self:
        wanted = None if metric is None else index_metric(metric)
        with reading(source, "import") as readable:
            index = cls._of(read(readable), wanted)
            index._on_device()
        return index

    @classmethod
    def _of(cls, foreign: Foreign, wanted: MetricSpec | None) -> Self:
        graph, built_for, ef_construction, ef = foreign
        metric = chosen_metric(wanted, built_for, graph.vectors)
        index = cls.__new__(cls)
        index._adopt(ResidentGraph.on_host(graph, metric), ef_construction, ef, 0)
        return index

    @frees_on_error
    def to_faiss(self) -> Any:
        """Copy the index to Faiss, which has no cosine: that metric gives unit rows under its inner product.

        Returns
        -------
        faiss.Index
            An `IndexHNSWFlat`, in an `IndexIDMap` unless the ids count up from 0.

        Examples
        --------
        >>> import wgpukernels as wk
        >>> index = wk.hnsw_build([[0, 0], [3, 4], [9, 9]])
        >>> index.to_faiss().ntotal
        3
        """
        return make_faiss(self._export())

    @frees_on_error
    def save_hnswlib(self, path: Path | BinaryIO) -> None:
        """Write a file that `hnswlib.Index(space, dim).load_index` opens.

        Parameters
        ----------
        path : path or binary file object
            If the save fails, an older file at this path stays whole.

        Examples
        --------
        >>> import wgpukernels as wk
        >>> index = wk.hnsw_build([[0, 0], [3, 4], [9, 9]])
        >>> index.save_hnswlib("graph.bin")
        >>> len(wk.load_index("graph.bin", "euclidean"))
        3
        """
        write_whole(path, lambda file: write_hnswlib(self._export(), file))

    def _export(self) -> Foreign:
        if self._contents.metric.indexes_bits:
            raise ValueError(f"metric {self.metric!r} has no counterpart in a graph of floats; use `save`")
        with self._changing:  # a small `add` changes the links in place
            table = self._contents.table
            whole = self._contents if table.total == table.count else self._reclaimed(self._on_device(), None)
            graph = whole.exported()
        return Foreign(graph, self.metric, min(self.ef_construction, _INT_MAX), min(self.ef, _INT_MAX))

    @property
    def M(self) -> int:
        """The most links of a node on each upper layer. The base layer usually has twice as many."""
        return int(self._contents.links.upper_width)

    @property
    def ef_construction(self) -> int:
        """The width of the beam that finds a new node's links."""
        return self._ef_construction

    @property
    def ef(self) -> int:
        """The beam width of a search that names none. Wider is slower and finds more."""
        return self._ef

    @ef.setter
    def ef(self, ef: int) -> None:
        self._ef = positive_int("ef", ef)

    @property
    def seed(self) -> int:
        """The seed of the nodes' levels, and of the order in which they are linked."""
        return self._seed

    @property
    def nbytes(self) -> int:
        """The device memory of the vectors, ids and links, with removed rows and room to grow."""
        graph = self._contents
        return graph.rows.nbytes + graph.links.nbytes

    def __repr__(self) -> str:
        storage = "" if self.storage == "float32" else f", {self._storage_options}"
        options = f"M={self.M}, ef={self.ef}{storage}"
        return f"HNSWIndex({len(self):,} rows, dim={self.dim}, metric={self.metric!r}, {options})"

    def _publish(self, new: ResidentGraph, start: ResidentGraph, progress: bool | None) -> None:
        before, growth = self._contents, Growth(start, new, self.ef_construction, self.seed)
        try:
            self._contents = growth.run(progress)
        except BaseException:
            self._contents = growth.abandoned(before) if start.links is before.links else before
            raise

    def _reclaimed(self, old: ResidentGraph, progress: bool | None) -> ResidentGraph:
        return without_removed(old, self._compacted(old, progress), self.ef_construction, self.seed, progress)

    @frees_on_error
    def search(
        self,
        q: ArrayLike,
        k: int,
        *,
        ef: int | None = None,
        exact: bool = False,
        allow: Filters = None,
        exclude: Filters = None,
        oversample: float | None = None,
        progress: bool | None = None,
    ) -> Neighbors:
        """Find nearly the `k` nearest rows to each query, by walking the graph.

        Parameters
        ----------
        q : array_like, (dim,) or (n, dim)
        k : int
            The number of neighbours. If there are fewer rows, the other places hold inf and the id -1.
        ef : int, optional
            The width of the beam, which is never less than `k`. A wider one is slower and finds more, and
            past 1,024 the search is exact. By default it is the index's `ef`.
        exact : bool
            Whether to read every row, as a `FlatIndex` does, in place of walking the graph.
        allow, exclude : ids, Filter or list, optional
            The ids that may be returned, and those that must not be. A list has an entry for each query.
        oversample : float, optional
            For an index with `refine`, the candidates to score again, as a multiple of `k`. By default each
            query gets as many as it needs.
        progress : bool, optional
            Whether to show a progress bar. By default long work shows one on a terminal.

        Returns
        -------
        Neighbors
            `distances` and `ids`, each (k,) or (n, k), nearest first, and on the device if `q` is.

        Examples
        --------
        >>> import wgpukernels as wk
        >>> index = wk.hnsw_build([[0, 0], [3, 4], [9, 9]])
        >>> index.search([3, 4], 2, ef=100).ids.tolist()
        [1, 0]
        """
        beam = self._beam(ef, exact)
        return self._working_searcher().search(q, k, beam, allow, exclude, oversample, progress)

    @frees_on_async_error
    async def search_async(
        self,
        q: ArrayLike,
        k: int,
        *,
        ef: int | None = None,
        exact: bool = False,
        allow: Filters = None,
        exclude: Filters = None,
        oversample: float | None = None,
        progress: bool | None = None,
    ) -> Neighbors:
        """Do what `search` does, without blocking the event loop. Many tasks' searches run as one batch.

        Parameters
        ----------
        q, k, ef, exact, allow, exclude, oversample
            As in `search`.
        progress : bool, optional
            Whether to show a progress bar. By default there is none.

        Returns
        -------
        Neighbors

        Examples
        --------
        >>> import asyncio
        >>> import wgpukernels as wk
        >>> index = wk.hnsw_build([[0, 0], [3, 4], [9, 9]])
        >>> asyncio.run(index.search_async([3, 4], 2)).ids.tolist()
        [1, 0]
        """
        return await search_async(self, q, k, self._beam(ef, exact), allow, exclude, oversample, progress)

    def _beam(self, ef: int | None, exact: bool) -> int:
        width = self._ef if ef is None else positive_int("ef", ef)
        return EXACT_EF if flag("exact", exact) else width

    @frees_on_error
    def ef_for(self, q: ArrayLike, k: int, recall: float = 0.95, *, progress: bool | None = None) -> int:
        """Find the least `ef` at which a search for these queries finds a given share of the true neighbours.

        Parameters
        ----------
        q : array_like, (dim,) or (n, dim)
            Queries like those to come. A few hundred are enough.
        k : int
            The number of neighbours that searches will ask for.
        recall : float
            The share of the hits of `exact=True` to find. A hit that ties with one of those counts too.
        progress : bool, optional
            Whether to show a progress bar. By default long work shows one on a terminal.

        Returns
        -------
        int
            At least `k`. If no walk is good enough it is past 1,024, where a search is exact.

        Examples
        --------
        >>> import wgpukernels as wk
        >>> index = wk.hnsw_build([[0, 0], [3, 4], [9, 9]])
        >>> index.ef = index.ef_for([[1, 1], [8, 8]], 2, recall=0.99)
        >>> index.ef
        2
        """
        return least_ef(self._working_searcher(), q, k, recall, progress)

    def _state(self) -> State:
        with self._changing:  # a small `add` changes the links in place
            settings, arrays = graph_state(self._contents)
        own = {name: getattr(self, name) for name in ("metric", *_SETTINGS)}
        return State(settings | own, arrays)

    def __setstate__(self, state: Snapshot) -> None:
        saved = Saved(state)
        metric = index_metric(saved.setting("metric", str))
        resident = ResidentGraph.on_host(saved_graph(saved, metric), metric, saved)
        self._adopt(resident, *(saved.setting(name, int) for name in _SETTINGS))


def hnsw_build(
    x: ArrayLike,
    metric: str = "euclidean",
    *,
    ids: ArrayLike | None = None,
    packed: bool | int = False,
    progress: bool | None = None,
    **options: Any,
) -> HNSWIndex:
    """Build an `HNSWIndex` of some rows.

    Parameters
    ----------
    x : array_like, (n, dim)
    metric : str
        "euclidean", "cosine" or "dot", or for bits "hamming" or "jaccard".
    ids : array_like of int, optional
        A non-negative id for each row. By default they count up from 0.
    packed : bool or int
        As in `cdist`.
    progress : bool, optional
        Whether to show a progress bar. By default long work shows one on a terminal.
    **options
        `M`, `ef_construction`, `ef`, `storage`, `refine` and `seed`, as in `HNSWIndex`.

    Returns
    -------
    HNSWIndex

    Examples
    --------
    >>> import wgpukernels as wk
    >>> wk.hnsw_build([[1, 0], [1, 1], [0, 1]], "cosine", M=8)
    HNSWIndex(3 rows, dim=2, metric='cosine', M=8, ef=64)
    """
    rows = real_matrix("x", x)
    index = HNSWIndex(index_dim(metric, rows, packed), metric, **options)
    index._contents = index._contents.emptied(device_for(rows))
    index.add(rows, ids, progress=progress)
    return index


def hnsw_search(
    index: HNSWIndex,
    q: ArrayLike,
    k: int,
    *,
    ef: int | None = None,
    exact: bool = False,
    allow: Filters = None,
    exclude: Filters = None,
    oversample: float | None = None,
    progress: bool | None = None,
) -> Neighbors:
    """Find nearly the `k` nearest rows of a graph to each query. It is the same as `index.search`.

    Parameters
    ----------
    index : HNSWIndex
    q, k, ef, exact, allow, exclude, oversample, progress
        As in `HNSWIndex.search`.

    Returns
    -------
    Neighbors

    Examples
    --------
    >>> import wgpukernels as wk
    >>> index = wk.hnsw_build([[0, 0], [3, 4], [9, 9]])
    >>> wk.hnsw_search(index, [[8, 8], [1, 1]], 1).ids.tolist()
    [[2], [0]]
    """
    if not isinstance(index, HNSWIndex):
        raise TypeError(
            f"index must be an HNSWIndex, got {type(index).__name__}; "
            "convert it with HNSWIndex.from_faiss or HNSWIndex.from_hnswlib"
        )
    return index.search(
        q, k, ef=ef, exact=exact, allow=allow, exclude=exclude, oversample=oversample, progress=progress
    )
