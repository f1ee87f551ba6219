"""Reading a graph out of a Faiss index, and writing one into it."""

import os
from typing import Any

import numpy as np

from ...runtime.host import Array
from ..graph import NO_LINK, Foreign, Graph, Layers, upper_rows

_METRICS = {0: "dot", 1: "euclidean"}
_METRIC_TYPES: dict[str | None, int] = {"dot": 0, "cosine": 0, "euclidean": 1}


def read_faiss(source: Any) -> Foreign:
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
    base = _lists(links, starts[:-1], widths[:1], widths[0])
    upper = _lists(links, starts[owners] + layer_starts[layers], widths[layers], widths[1:].max())
    if (zeroed := np.flatnonzero(~base.any(axis=1))).size:
        raise ValueError(f"it is damaged: the links of node {zeroed[0]} are all zero bytes")
    vectors, live = index.reconstruct_n(0, nodes), np.ones(nodes, bool)
    graph = Graph(vectors, ids.astype(np.int64), live, Layers(levels, base, upper, hnsw.entry_point), index.d)
    return Foreign(graph, _METRICS[index.metric_type], hnsw.efConstruction, hnsw.efSearch)


def _lists(links: Array, starts: Array, lengths: Array, width: int) -> Array:
    """Gather lists into rows. A list ends at its length, or at Faiss's first -1."""
    padded = np.concatenate([links, np.full(width, NO_LINK, np.uint32)])
    rows = np.lib.stride_tricks.sliding_window_view(padded, int(width))[starts]
    rows[np.logical_or.accumulate(rows == NO_LINK, axis=1) | (np.arange(width) >= lengths[:, None])] = NO_LINK
    return np.asarray(rows)


def make_faiss(foreign: Foreign) -> Any:
    """Give an `IndexHNSWFlat`, in an `IndexIDMap` unless the ids are the row numbers."""
    import faiss

    vectors, ids, layers = foreign.graph.vectors, foreign.graph.ids, foreign.graph.layers
    (base_width, upper_width), levels = layers.widths, layers.levels
    if foreign.metric not in _METRIC_TYPES:
        raise ValueError(f"metric {foreign.metric!r} has no counterpart among Faiss's L2 and inner product")
    index = faiss.IndexHNSWFlat(vectors.shape[1], max(upper_width, 2), _METRIC_TYPES[foreign.metric])
    # An IndexIDMap must wrap an empty index.
    outer = index if np.array_equal(ids, np.arange(len(ids))) else faiss.IndexIDMap(index)
    hnsw, top_level = index.hnsw, int(levels.max(initial=-1))
    hnsw.efConstruction, hnsw.efSearch = foreign.ef_construction, foreign.ef
    layer_count = max(hnsw.assign_probas.size(), top_level + 1)
    layer_starts = np.append(0, base_width + upper_width * np.arange(layer_count))
    starts = np.append(0, np.cumsum(layer_starts[levels + 1]))

    links = np.empty(starts[-1], np.uint32)
    owners, upper_layers = upper_rows(levels)
    for places, lists in (
        (starts[:-1], layers.base_links),
        (starts[owners] + layer_starts[upper_layers], layers.upper_links),
    ):
        for slot, column in enumerate(lists.T):
            links[places + slot] = column
    faiss.copy_array_to_vector(layer_starts.astype(np.int32), hnsw.cum_nneighbor_per_level)
    faiss.copy_array_to_vector((levels + 1).astype(np.int32), hnsw.levels)
    faiss.copy_array_to_vector(starts.astype(np.uint64), hnsw.offsets)
    faiss.copy_array_to_vector(links.view(np.int32), hnsw.neighbors)
    hnsw.entry_point, hnsw.max_level = layers.entry if len(ids) else -1, top_level
    index.storage.add(vectors)
    index.ntotal = outer.ntotal = len(ids)
    if isinstance(outer, faiss.IndexIDMap):
        faiss.copy_array_to_vector(ids, outer.id_map)
    return outer
