"""Reading the graph out of a Faiss index."""

import os
from typing import Any

import numpy as np

from ..runtime.host import Array
from .graph import NO_LINK, Graph, Imported, upper_rows

_METRICS = {0: "dot", 1: "euclidean"}


def read_faiss(source: Any) -> Imported:
    """Read an `IndexHNSWFlat`, bare or in an `IndexIDMap`, or a file that holds one."""
    import faiss  # the user who has such an index has Faiss

    if isinstance(source, str | os.PathLike):
        os.stat(source)  # a missing file is an OSError, not Faiss's RuntimeError
        try:
            source = faiss.read_index(os.fspath(source))
        except (RuntimeError, MemoryError) as error:
            raise ValueError(f"Faiss cannot read it: {error}") from error
    if not isinstance(source, faiss.Index):
        raise TypeError(f"index must be a faiss.IndexHNSWFlat or a path, got {type(source).__name__}")
    # `source` owns the memory of both, so it stays referenced.
    index = faiss.downcast_index(source)
    ids = np.arange(index.ntotal)
    if isinstance(index, faiss.IndexIDMap):
        ids = faiss.vector_to_array(index.id_map)
        index = faiss.downcast_index(index.index)
    if not isinstance(index, faiss.IndexHNSWFlat):
        raise TypeError(f"index must be a faiss.IndexHNSWFlat, got {type(index).__name__}")
    if index.metric_type not in _METRICS:
        raise ValueError(f"its metric_type is {index.metric_type}; only L2 and inner product are supported")

    hnsw, nodes = index.hnsw, index.ntotal
    levels = faiss.vector_to_array(hnsw.levels).astype(np.int64) - 1
    starts = faiss.vector_to_array(hnsw.offsets).astype(np.int64)
    links = faiss.vector_to_array(hnsw.neighbors).view(np.uint32)
    layer_starts = faiss.vector_to_array(hnsw.cum_nneighbor_per_level).astype(np.int64)
    widths = np.diff(layer_starts)
    if not (
        len(ids) == len(levels) == len(starts) - 1 == index.storage.ntotal == nodes
        and ((levels >= 0) & (levels < len(widths))).all()
        and np.array_equal(np.diff(starts), layer_starts[levels + 1])
        and (starts[0], starts[-1]) == (0, len(links))
    ):
        raise ValueError("its tables of ids, levels, offsets and links disagree in size")

    owners, layers = upper_rows(levels)
    graph = Graph(
        vectors=index.reconstruct_n(0, nodes),
        ids=ids.astype(np.int64),
        live=np.ones(nodes, bool),
        levels=levels,
        base_links=_lists(links, starts[:-1], widths[:1], widths[0]),
        upper_links=_lists(links, starts[owners] + layer_starts[layers], widths[layers], widths[1:].max()),
        entry=hnsw.entry_point,
    )
    for node in np.flatnonzero(~graph.base_links.any(axis=1))[:1]:
        raise ValueError(f"it is damaged: the links of node {node} are all zero bytes")
    return Imported(graph, _METRICS[index.metric_type], hnsw.efConstruction, hnsw.efSearch)


def _lists(links: Array, starts: Array, lengths: Array, width: int) -> Array:
    """Gather lists into rows. A list ends at its length, or at Faiss's first -1."""
    padded = np.concatenate([links, np.full(width, NO_LINK, np.uint32)])
    rows = np.lib.stride_tricks.sliding_window_view(padded, int(width))[starts]
    rows[np.logical_or.accumulate(rows == NO_LINK, axis=1) | (np.arange(width) >= lengths[:, None])] = NO_LINK
    return np.asarray(rows)
