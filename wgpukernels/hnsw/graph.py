"""An HNSW graph on the host, and the checks that make it safe to walk."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..neighbors.metrics import MAX_MAGNITUDE, MIN_PEAK
from ..runtime.host import Array

NO_LINK = 0xFFFFFFFF
DEFAULT_EF = 64
# A thread reads one link, and WebGPU promises 256 threads.
MAX_M = 128
_UNIT_TOLERANCE = 1e-2


@dataclass(frozen=True)
class Graph:
    """Nodes are numbered in insertion order. Link lists are uint32 rows, padded with `NO_LINK`."""

    vectors: Array  # float32 (nodes, dim)
    ids: Array  # int64 (nodes,)
    live: Array  # bool (nodes,); a deleted node is walked through but never returned
    levels: Array  # (nodes,): each node's top layer, from 0
    base_links: Array  # (nodes, base width)
    upper_links: Array  # (sum of levels, upper width): node after node, each from layer 1 up
    entry: int

    @classmethod
    def empty(cls, dim: int, M: int) -> "Graph":
        return cls(
            vectors=np.empty((0, dim), np.float32),
            ids=np.empty(0, np.int64),
            live=np.empty(0, bool),
            levels=np.empty(0, np.int64),
            base_links=np.empty((0, 2 * M), np.uint32),
            upper_links=np.empty((0, M), np.uint32),
            entry=0,
        )

    def check(self, metric: str) -> None:
        """Raise `ValueError` for anything that would send a walk astray or make a distance wrong."""
        widths = self.base_links.shape[1], self.upper_links.shape[1]
        if max(widths) > 2 * MAX_M:
            raise ValueError(
                f"the limit is M={MAX_M}, or {2 * MAX_M} links a node, and this needs {max(widths)}"
            )
        if len(self.vectors):
            self._check_links()
            self._check_ids()
            self._check_vectors(metric)

    def _check_links(self) -> None:
        nodes = len(self.vectors)
        if not 0 <= self.entry < nodes or self.levels[self.entry] != self.levels.max():
            raise ValueError(f"its entry node, {self.entry}, is not a node of the top layer")
        owners, layers = upper_rows(self.levels)
        for links, sources in ((self.base_links, np.arange(nodes)), (self.upper_links, owners)):
            for row, slot in np.argwhere((links >= nodes) & (links != NO_LINK))[:1]:
                raise ValueError(f"node {sources[row]} links to node {links[row, slot]}, of only {nodes}")
        rows, slots = np.nonzero(self.upper_links != NO_LINK)
        targets = self.upper_links[rows, slots]
        for bad in np.flatnonzero(self.levels[targets] < layers[rows])[:1]:
            raise ValueError(
                f"node {owners[rows[bad]]} links to node {targets[bad]} on layer {layers[rows[bad]]}, "
                "which that node does not reach"
            )

    def _check_ids(self) -> None:
        ids = np.sort(self.ids[self.live])
        if len(ids) and ids[0] < 0:
            raise ValueError(f"it has the id {ids[0]}; ids must be from 0 to 2**63 - 1")
        for repeated in ids[1:][ids[1:] == ids[:-1]][:1]:
            raise ValueError(f"the id {repeated} appears more than once")

    def _check_vectors(self, metric: str) -> None:
        peaks = np.maximum(self.vectors.max(axis=1), -self.vectors.min(axis=1))
        for row in np.flatnonzero(~np.isfinite(peaks))[:1]:
            raise ValueError(f"row {row} holds NaN or inf")
        for row in np.flatnonzero(peaks >= MAX_MAGNITUDE)[:1]:
            raise ValueError(f"row {row} holds {peaks[row]:.3g}; values must be below {MAX_MAGNITUDE:.0e}")
        if metric == "euclidean" and 0 < peaks.max() < MIN_PEAK:
            raise ValueError(f"its largest value is {peaks.max():.3g}, too small to square in float32")
        if metric == "cosine":
            norms = row_norms(self.vectors)
            for row in np.flatnonzero((peaks > 0) & (np.abs(norms - 1) > _UNIT_TOLERANCE))[:1]:
                raise ValueError(f"metric='cosine' needs unit rows, and row {row} has norm {norms[row]:.6g}")


class Imported(NamedTuple):
    """Another library's graph with its settings. `metric` is None where the source does not record it."""

    graph: Graph
    metric: str | None
    ef_construction: int
    ef: int


def upper_starts(levels: Array) -> Array:
    """Give each node's first row in `Graph.upper_links`."""
    return np.asarray(np.cumsum(levels) - levels)


def upper_rows(levels: Array) -> tuple[Array, Array]:
    """Give the node and the layer that each row of `Graph.upper_links` belongs to."""
    owners = np.repeat(np.arange(len(levels)), levels)
    return owners, np.arange(len(owners)) - upper_starts(levels)[owners] + 1


def row_norms(vectors: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64)))


def distinct_links(links: Array) -> Array:
    """Drop repeats within each list: the walk's merge needs the nodes of one step to differ."""
    ordered = np.sort(links, axis=1)
    ordered[:, 1:][ordered[:, 1:] == ordered[:, :-1]] = NO_LINK
    return ordered
