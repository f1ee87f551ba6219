"""`HNSWIndex` and `hnsw_search`."""

import os
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..arguments import positive_int, real_rows
from ..distance.narrowing import narrowed_rows
from ..neighbors.files import Saveable, Saved, Snapshot
from ..neighbors.filters import Eligible, allowed_mask
from ..neighbors.metrics import SEARCH_METRICS, search_metric_name
from ..neighbors.results import Neighbors
from ..runtime.array import device_for
from ..runtime.device import current_device
from .faiss_format import read_faiss
from .graph import DEFAULT_EF, Graph, Imported
from .hnswlib_format import read_hnswlib
from .resident import ResidentGraph
from .search import search

_GRAPH_ARRAYS = ("vectors", "ids", "live", "levels", "base_links", "upper_links")


class HNSWIndex(Saveable):
    """A layered graph that stays on the GPU, searched by cosine, euclidean or dot distance.

    The constructor gives an empty index; `from_faiss` and `from_hnswlib` give one with rows.
    """

    _KIND = "hnsw"

    def __init__(
        self,
        dim: int,
        metric: str = "euclidean",
        *,
        M: int = 16,
        ef_construction: int = 200,
        ef: int = DEFAULT_EF,
    ) -> None:
        graph = Graph.empty(positive_int("dim", dim), positive_int("M", M))
        self._adopt(graph, search_metric_name(metric), ef_construction, ef)

    def _adopt(self, graph: Graph, metric: str, ef_construction: int, ef: int) -> None:
        self.ef = ef
        self._ef_construction = positive_int("ef_construction", ef_construction)
        graph.check(metric)
        self._graph = ResidentGraph(current_device(), graph, metric)

    @classmethod
    def from_faiss(cls, index: Any, metric: str | None = None) -> Self:
        """Copy a `faiss.IndexHNSWFlat`, bare or in an `IndexIDMap`, or a file that holds one.

        The metric and `ef` are the index's own. Faiss has no cosine: `metric="cosine"` needs unit rows.
        """
        return cls._import(read_faiss, index, metric)

    @classmethod
    def from_hnswlib(cls, index_or_path: Any, metric: str | None = None) -> Self:
        """Copy an `hnswlib.Index` or its file. Deleted rows are never returned.

        A file does not record its metric, so it needs `metric`.
        """
        return cls._import(read_hnswlib, index_or_path, metric)

    @classmethod
    def _import(cls, read: Callable[[Any], Imported], source: Any, metric: str | None) -> Self:
        wanted = None if metric is None else search_metric_name(metric)
        try:
            graph, built_for, ef_construction, ef = read(source)
            chosen = wanted or built_for
            if chosen is None:
                raise ValueError("the file does not record a metric; pass the one it was built with")
            if built_for and chosen not in (built_for, "cosine"):
                raise ValueError(f"it was built for metric {built_for!r}, not {chosen!r}")
            index = cls.__new__(cls)
            index._adopt(graph, chosen, ef_construction, ef)
        except ValueError as error:
            name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the index"
            raise ValueError(f"cannot import {name}: {error}") from None
        return index

    @property
    def dim(self) -> int:
        return int(self._graph.dim)

    @property
    def metric(self) -> str:
        return self._graph.metric

    @property
    def M(self) -> int:
        """Links a node on each upper layer; the base layer usually has twice as many."""
        return int(self._graph.upper_width)

    @property
    def ef_construction(self) -> int:
        return self._ef_construction

    @property
    def ef(self) -> int:
        """The beam width of a search that names none. Wider is slower and finds more."""
        return self._ef

    @ef.setter
    def ef(self, ef: int) -> None:
        self._ef = positive_int("ef", ef)

    @property
    def nbytes(self) -> int:
        """The device memory that the index holds."""
        return self._graph.nbytes

    def __len__(self) -> int:
        return self._graph.live.total

    def __repr__(self) -> str:
        return (
            f"HNSWIndex({len(self):,} rows, dim={self.dim}, metric={self.metric!r}, M={self.M}, ef={self.ef})"
        )

    def search(
        self,
        q: ArrayLike,
        k: int,
        *,
        ef: int | None = None,
        allow: ArrayLike | None = None,
        progress: bool | None = None,
    ) -> Neighbors:
        """Find the `k` nearest rows to one query (dim,) or to many (n, dim).

        The beam is `max(ef, k)` wide; past 1,024 the search is exact.
        `allow` limits the hits to an array of ids.
        """
        graph = self._graph
        queries = real_rows("q", q, self.dim)
        device_for(queries, default=graph.device)
        k, ef = positive_int("k", k), self.ef if ef is None else positive_int("ef", ef)
        eligible = graph.live
        if allow is not None:
            eligible = Eligible.of(graph.device, graph.live.mask & allowed_mask(graph.host_ids, allow))
        (rows,) = narrowed_rows(SEARCH_METRICS[self.metric].invariance, q=queries)
        return search(graph, eligible, rows, k, max(ef, k), progress)

    def __getstate__(self) -> Snapshot:
        graph = self._graph.download()
        arrays = {name: getattr(graph, name) for name in _GRAPH_ARRAYS}
        settings = {
            "metric": self.metric,
            "ef_construction": self.ef_construction,
            "ef": self.ef,
            "entry": int(graph.entry),
        }
        return self._snapshot(settings, arrays)

    def __setstate__(self, state: Snapshot) -> None:
        saved = Saved(state)
        nodes = len(vectors := saved.array("vectors", np.float32, (None, None)))
        levels = saved.array("levels", np.int64, (nodes,))
        if (levels < 0).any():
            raise ValueError("a node has a negative level")
        graph = Graph(
            vectors=vectors,
            ids=saved.array("ids", np.int64, (nodes,)),
            live=saved.array("live", np.bool_, (nodes,)),
            levels=levels,
            base_links=saved.array("base_links", np.uint32, (nodes, None)),
            upper_links=saved.array("upper_links", np.uint32, (int(levels.sum()), None)),
            entry=saved.setting("entry", int),
        )
        metric = search_metric_name(saved.setting("metric", str))
        self._adopt(graph, metric, saved.setting("ef_construction", int), saved.setting("ef", int))


def hnsw_search(
    index: HNSWIndex,
    q: ArrayLike,
    k: int,
    *,
    ef: int | None = None,
    allow: ArrayLike | None = None,
    progress: bool | None = None,
) -> Neighbors:
    """Find the `k` nearest rows of `index` to each query: the same as `index.search`."""
    if not isinstance(index, HNSWIndex):
        raise TypeError(
            f"index must be an HNSWIndex, got {type(index).__name__}; "
            "convert it with HNSWIndex.from_faiss or HNSWIndex.from_hnswlib"
        )
    return index.search(q, k, ef=ef, allow=allow, progress=progress)
