"""Reading a graph out of a Faiss index, and writing one into it."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...index.codecs.base import Codecs
from ...index.codecs.table import codec_named
from ...runtime.host import Array
from ..graph import NO_LINK, Foreign, Graph, Layers, check_widths, upper_rows
from .faiss_files import faiss_module, read_faiss_file
from .faiss_rows import FaissRows, read_rows
from .sources import IndexTypeError, is_path

_METRIC_TYPES: dict[str | None, int] = {"dot": 0, "cosine": 0, "euclidean": 1}


def is_faiss_index(source: Any) -> bool:
    """Recognise a Faiss index by its classes' names, since Faiss may be missing or have a stand-in."""
    names = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(source).__mro__}
    return bool(names & {("faiss", "Index"), ("faiss", "IndexBinary")})


def read_faiss(source: Any) -> Foreign | FaissRows:
    """Read a Faiss index, or a file that holds one. One with no graph gives only its rows."""
    index = read_faiss_file(source) if is_path(source) else source
    if not is_faiss_index(index):
        raise TypeError(f"index must be a Faiss index or a path, got {type(source).__name__}")
    # A stand-in from `integrations.faiss` would leave the GPU for good if Faiss were handed it.
    index = index._in_faiss() if hasattr(index, "_in_faiss") else index
    rows, hnsw = read_rows(index, from_file=is_path(source))
    return rows if hnsw is None else _graph(rows, hnsw)


def graph_of_rows(vectors: Array, storage: type[np.floating[Any]], metric: str, hnsw: Any) -> Foreign:
    """Give the graph that a `faiss.HNSW` makes of these rows, with their numbers as ids."""
    ids = np.arange(len(vectors), dtype=np.int64)
    return _graph(FaissRows(vectors, ids, codec_named(storage), metric), hnsw)


def _graph(rows: FaissRows, hnsw: Any) -> Foreign:
    (nodes, dim), vectors = rows.vectors.shape, rows.codec.encode(rows.vectors)
    graph = Graph(vectors, rows.ids, np.ones(nodes, bool), _layers(hnsw, nodes), dim, Codecs(rows.codec))
    return Foreign(graph, rows.metric, hnsw.efConstruction, hnsw.efSearch)


def read_faiss_graph(source: Any) -> Foreign:
    if isinstance(foreign := read_faiss(source), Foreign):
        return foreign
    got = "" if is_path(source) else f", got {type(source).__name__}"
    raise IndexTypeError(f"index must hold an HNSW graph{got}; load_index opens this one as a FlatIndex")


def _layers(hnsw: Any, nodes: int) -> Layers:
    faiss = faiss_module()
    levels = faiss.vector_to_array(hnsw.levels).astype(np.int64) - 1
    starts = faiss.vector_to_array(hnsw.offsets).astype(np.int64)
    links = faiss.vector_to_array(hnsw.neighbors).view(np.uint32)
    layer_starts = faiss.vector_to_array(hnsw.cum_nneighbor_per_level).astype(np.int64)
    widths = np.diff(layer_starts)
    if not (
        len(levels) == len(starts) - 1 == nodes
        and len(widths) > 1
        and layer_starts[0] == 0
        and (widths >= 0).all()
        and ((levels >= 0) & (levels < len(widths))).all()
        and np.array_equal(np.diff(starts), layer_starts[levels + 1])
        and (starts[0], starts[-1]) == (0, len(links))
    ):
        raise ValueError("its tables of ids, levels, offsets and links disagree in size")
    check_widths(widths[0], widths[1:].max())  # before they size any array

    owners, layers = upper_rows(levels)
    base = _lists(links, starts[:-1], widths[:1], widths[0])
    upper = _lists(links, starts[owners] + layer_starts[layers], widths[layers], widths[1:].max())
    if (zeroed := np.flatnonzero(~base.any(axis=1))).size:
        raise ValueError(f"it is damaged: the links of node {zeroed[0]} are all zero bytes")
    return Layers(levels, base, upper, hnsw.entry_point)


def _lists(links: Array, starts: Array, lengths: Array, width: int) -> Array:
    """Gather lists into rows. A list ends at its length, or at Faiss's first -1."""
    padded = np.concatenate([links, np.full(width, NO_LINK, np.uint32)])
    rows = sliding_window_view(padded, int(width))[starts]
    rows[np.logical_or.accumulate(rows == NO_LINK, axis=1) | (np.arange(width) >= lengths[:, None])] = NO_LINK
    return np.asarray(rows)


def make_faiss(foreign: Foreign) -> Any:
    """Give an `IndexHNSWFlat`, in an `IndexIDMap` unless the ids are the row numbers."""
    faiss = faiss_module()
    vectors, ids, layers = foreign.graph.vectors, foreign.graph.ids, foreign.graph.layers
    if foreign.metric not in _METRIC_TYPES:
        raise ValueError(f"metric {foreign.metric!r} has no counterpart among Faiss's L2 and inner product")
    index = faiss.IndexHNSWFlat(vectors.shape[1], max(layers.widths[1], 2), _METRIC_TYPES[foreign.metric])
    # An IndexIDMap must wrap an empty index.
    outer = index if np.array_equal(ids, np.arange(len(ids))) else faiss.IndexIDMap(index)
    index.hnsw.efConstruction, index.hnsw.efSearch = foreign.ef_construction, foreign.ef
    write_links(layers, index.hnsw)
    index.storage.add(vectors)
    index.ntotal = outer.ntotal = len(ids)
    if isinstance(outer, faiss.IndexIDMap):
        faiss.copy_array_to_vector(ids, outer.id_map)
    return outer


def write_links(layers: Layers, hnsw: Any) -> None:
    """Replace the graph in a `faiss.HNSW`."""
    faiss, (base_width, upper_width), levels = faiss_module(), layers.widths, layers.levels
    top_level = int(levels.max(initial=-1))
    layer_count = max(hnsw.assign_probas.size(), top_level + 1)
    layer_starts = np.append(0, base_width + upper_width * np.arange(layer_count))
    starts = np.append(0, np.cumsum(layer_starts[levels + 1]))

    links = np.empty(starts[-1], np.uint32)
    owners, upper_layers = upper_rows(levels)
    for places, lists in (
        (starts[:-1], layers.base_links),
        (starts[owners] + layer_starts[upper_layers], layers.upper_links),
    ):
        if lists.size:
            sliding_window_view(links, lists.shape[1], writeable=True)[places] = lists
    faiss.copy_array_to_vector(layer_starts.astype(np.int32), hnsw.cum_nneighbor_per_level)
    faiss.copy_array_to_vector(starts.astype(np.uint64), hnsw.offsets)
    faiss.copy_array_to_vector(links.view(np.int32), hnsw.neighbors)
    hnsw.entry_point, hnsw.max_level = int(layers.entry) if len(levels) else -1, top_level
    # The levels come last, so that their count tells whether an interrupted call got this far.
    faiss.copy_array_to_vector((levels + 1).astype(np.int32), hnsw.levels)
