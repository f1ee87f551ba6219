"""Checks of UMAP's graph, its spectral start and its layout."""

from collections.abc import Iterator

import numpy as np

from ... import knn_graph, umap
from ...manifold.fuzzy_graph import fuzzy_graph, supervise
from ...manifold.layout import Forces
from ...manifold.mapper import Mapper
from ...runtime.device import current_device
from ...runtime.host import Array
from ...runtime.submit.launcher import Batch
from .oracles import FORMULAS, Check, all_pairs, error_of, points

_ROWS = 120


def _union(weights: Array) -> Array:
    return np.asarray(weights + weights.T - weights * weights.T)


def _check_graph() -> float:
    """With two neighbours, the nearer has the weight 1, and the other makes up log2(3)."""
    (distances, ids), classes = map(np.asarray, knn_graph(points(_ROWS, 52)[:, :9], 2)), np.arange(_ROWS) % 2
    supervise(graph := fuzzy_graph(Batch(current_device()), distances, ids, 1, 1), classes, 0.5)
    (weights, columns, starts), (got, expected) = graph.on_host(), np.zeros((2, _ROWS, _ROWS))
    got[np.repeat(np.arange(_ROWS), np.diff(starts)), columns] = weights
    np.put_along_axis(expected, ids, np.array([1, np.log2(3) - 1]), axis=1)
    expected = _union(expected) * np.exp(-5.0 * (classes[:, None] != classes))
    return error_of(got, _union(expected / expected.max(axis=1, keepdims=True)))


def _ring(offset: float = 0) -> Array:
    angles = 2 * np.pi * (np.arange(_ROWS) + offset) / _ROWS
    return np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32)


def _check_start() -> float:
    """A ring's smoothest vectors make a circle."""
    return error_of(np.linalg.norm(np.asarray(umap(_ring(), n_epochs=0)) - 5, axis=1), np.full(_ROWS, 5.0))


def _check_layout() -> float:
    """Count the rows of a ring, fitted or new, whose nearest in the map is far from them on the ring."""
    mapper = Mapper(2, 15, 60, "euclidean", {}, Forces(1.6, 0.9, 1.0, 5, 1.0), 0, False)
    places = mapper.fit(_ring(), "spectral")[0]
    new = mapper.transform(_ring(0.4), _ring(), places)
    nearest = all_pairs(FORMULAS["euclidean"], new, places).argmin(axis=1)
    return float(np.count_nonzero((nearest - np.arange(_ROWS) + 8) % _ROWS > 16))


def checks() -> Iterator[Check]:
    yield Check("umap, graph", _check_graph, 1e-4)
    yield Check("umap, spectral start", _check_start, 0.02)
    yield Check("umap, layout", _check_layout, 0)
