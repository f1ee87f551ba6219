"""An HNSW graph on the host, and the checks that make it safe to walk."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..index.codecs.base import PLAIN_FLOATS, Codecs
from ..inputs.ids import check_distinct
from ..inputs.row_checks import check_squarable, check_walkable
from ..metrics.spec import Family, MetricSpec
from ..runtime.host import Array, in_blocks

NO_LINK = 0xFFFFFFFF
# Flags on the base links of a graph built here, shared with wgsl/hnsw/lib/links.wgsl.
PINNED = 1 << 31  # never pruned: these keep every node reachable
DUPLICATE = 1 << 30  # to a later copy of the same vector, and always in the last slot
NODE_BITS = DUPLICATE - 1

DEFAULT_EF = 64
# A thread reads one link, and WebGPU promises 256 threads.
MAX_M = 128


class Layers(NamedTuple):
    """A graph's links, as uint32 lists padded with `NO_LINK`. Nodes are numbered in insertion order."""

    levels: Array  # (nodes,): each node's top layer, from 0
    base_links: Array  # (nodes, base width)
    upper_links: Array  # (sum of levels, upper width): node after node, each from layer 1 up
    entry: int

    @property
    def widths(self) -> tuple[int, int]:
        return self.base_links.shape[1], self.upper_links.shape[1]

    def pinned(self) -> Array:
        """Tell which nodes were linked here: their lists start with a pin."""
        return is_pinned(self.base_links[:, 0])

    def has_duplicates(self) -> bool:
        return bool(is_duplicate(self.base_links[:, -1]).any())

    def without_flags(self) -> "Layers":
        return self._replace(base_links=tidy_links(_unflagged(self.base_links)))

    def check(self, *, flagged: bool) -> None:
        nodes = len(self.levels)
        check_widths(*self.widths)
        if not nodes:
            return
        if not 0 <= self.entry < nodes or self.levels[self.entry] != self.levels.max():
            raise ValueError(f"its entry node, {self.entry}, is not a node of the top layer")
        # Levels whose sum wraps round would make np.repeat write out of bounds.
        if self.levels.max() > len(self.upper_links):
            raise ValueError(f"a node has level {self.levels.max()}, and too few link lists for that")
        owners, layers = upper_rows(self.levels)
        for table, sources in ((self.base_links, np.arange(nodes)), (self.upper_links, owners)):
            has_flags = flagged and table is self.base_links
            in_blocks(partial(_check_targets, table, sources, nodes, has_flags), table)
        rows, slots = np.nonzero(self.upper_links != NO_LINK)
        targets = self.upper_links[rows, slots]
        if (too_low := self.levels[targets] < layers[rows]).any():
            bad = too_low.argmax()
            raise ValueError(
                f"node {owners[rows[bad]]} links to node {targets[bad]} on layer {layers[rows[bad]]}, "
                "which that node does not reach"
            )


class Graph(NamedTuple):
    vectors: Array  # a row for each node, as `codec` encodes it
    ids: Array  # int64 (nodes,)
    live: Array  # bool (nodes,); a removed node is walked through but never returned
    layers: Layers
    dim: int
    codecs: Codecs = Codecs(PLAIN_FLOATS)

    def check(self, metric: MetricSpec, *, imported: bool) -> None:
        """Raise `ValueError` for anything that would send a walk astray or make a distance wrong."""
        self.layers.check(flagged=not imported)
        check_distinct(self.ids[self.live])
        if not self.vectors.size:
            return
        peaks = self.codecs.stored.peaks(self.vectors, self.dim)
        check_walkable(peaks, "row {}".format, by_direction=metric.by_direction)
        if imported and metric.family is Family.EUCLIDEAN:
            check_squarable(peaks, "row {}".format)


class Foreign(NamedTuple):
    """A graph from or for another library. `metric` is None where the source does not record it."""

    graph: Graph
    metric: str | None
    ef_construction: int
    ef: int


def _check_targets(table: Array, sources: Array, nodes: int, flagged: bool, rows: slice) -> None:
    links = _unflagged(table[rows]) if flagged else table[rows]
    if (outside := (links >= nodes) & (links != NO_LINK)).any():
        row, slot = np.argwhere(outside)[0]
        raise ValueError(f"node {sources[rows][row]} links to node {links[row, slot]}, of only {nodes}")


def check_widths(base_width: int, upper_width: int) -> None:
    if not 0 < upper_width <= 2 * MAX_M >= base_width > 0:
        raise ValueError(
            f"the limit is M={MAX_M}, or 1 to {2 * MAX_M} links a node, "
            f"and this needs {base_width} and {upper_width}"
        )


def upper_starts(levels: Array) -> Array:
    """Give each node's first row in `Layers.upper_links`."""
    return np.asarray(np.cumsum(levels) - levels)


def upper_rows(levels: Array) -> tuple[Array, Array]:
    """Give the node and the layer that each row of `Layers.upper_links` belongs to."""
    owners = np.repeat(np.arange(len(levels)), levels)
    return owners, np.arange(len(owners)) - upper_starts(levels)[owners] + 1


def row_norms(vectors: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64)))


def is_pinned(links: Array) -> Array:
    return np.asarray(links & (PINNED | DUPLICATE) == PINNED)


def is_duplicate(links: Array) -> Array:
    return np.asarray(links & (PINNED | DUPLICATE) == DUPLICATE)


def _unflagged(links: Array) -> Array:
    """Clear the valid flags. A misplaced one stays, so that `check` sees a link out of range."""
    flagged = is_pinned(links)
    flagged[:, -1:] |= is_duplicate(links[:, -1:])
    return np.where(flagged, links & NODE_BITS, links)


def tidy_links(links: Array) -> Array:
    """Drop repeats, which a walk's merge cannot take, and close gaps, so that a list can be appended to."""
    ordered, is_empty = np.sort(links & NODE_BITS, axis=1), links == NO_LINK
    repeats = (ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] != NODE_BITS)
    gaps = is_empty[:, :-1] > is_empty[:, 1:]
    gaps[:, -1:] &= ~is_duplicate(links[:, -1:])
    if not (repeats.any() or gaps.any()):
        return links
    ordered[:, 1:][repeats] = NODE_BITS
    ordered[ordered == NODE_BITS] = NO_LINK
    untidy, tidy = (repeats | gaps).any(axis=1), links.copy()
    tidy[untidy] = np.sort(ordered[untidy], axis=1)
    return tidy
