"""A sparse graph with weighted edges, on the device: the host side of `wgsl/graph/edges.wgsl`."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from ..runtime.host import Array
from ..runtime.limits import ceil_div, runs_within, split
from ..runtime.memory.buffers import Buffer, Span
from ..runtime.memory.transfer import download_into, upload_numbers
from ..runtime.shaders.templates import Params, kernel
from ..runtime.submit.launcher import VALUE_TERMS, Batch, Buffers
from ..selection.lists import Lists, Wanted, select_entries
from .components import Components

# An edge is a row, a column and a weight. selection/lists.py can sort it, as an entry with a two-word key.
EDGE_WORDS = 3


class Band(NamedTuple):
    """The edges of some rows, as `wgsl/graph/lib/edges.wgsl` describes them."""

    rows: range
    edges: Buffer
    starts: Buffer
    size: int  # the number of edges

    @classmethod
    def of(cls, batch: Batch, rows: range, edges: Buffer, starts: Array) -> "Band":
        """`starts` has an entry for each row, and then the end."""
        return cls(rows, edges, upload_numbers(batch, starts - starts[0]), int(starts[-1] - starts[0]))

    @property
    def buffers(self) -> Buffers:
        return {"edges": self.edges, "starts": self.starts}


def launch_items(
    batch: Batch, path: str, items: int, buffers: Buffers, params: Params, reads: int = 1, **inputs: Hashable
) -> None:
    """Run a kernel with a thread for each of some items, which `reads` about so many quads."""
    threads = batch.tuning.elementwise_threads
    batch.launch(
        kernel(path, threads=threads, **inputs),
        buffers,
        groups=ceil_div(items, threads),
        group_terms=threads * 4 * reads * VALUE_TERMS,
        params={"items": items, **params},
    )


class WeightedGraph(NamedTuple):
    """The edges of so many rows, in bands that each fit one binding."""

    batch: Batch
    rows: int
    bands: list[Band]

    def symmetrised(self, degrees: Array, union_share: float) -> "WeightedGraph":
        """Give each edge its reverse, with their fuzzy union as the weight, and sort each row's edges.

        `degrees` counts the edges that leave each row and those that reach it. A `union_share` below 1 mixes
        in the fuzzy intersection.
        """
        batch, most = self.batch, self.batch.device.limits.chunk_words // EDGE_WORDS
        if degrees.max() > (limit := batch.device.limits.page_words // EDGE_WORDS):
            raise ValueError(
                f"row {degrees.argmax()} of x has {degrees.max():,} edges in the neighbour graph, and the "
                f"limit on this device is {limit:,}; remove exact copies first with np.unique"
            )
        starts, bands = np.concatenate([[0], np.cumsum(degrees)]), []
        for rows in runs_within(starts, range(self.rows), most, most):
            size = int(starts[rows.stop] - starts[rows.start])
            edges = select_entries(batch, self._collected(rows, size), Wanted(size)).buffer
            params = {"union_share": float(union_share)}
            launch_items(batch, "graph/edges", size, {"edges": edges}, params, step="unite")
            bands.append(Band.of(batch, rows, edges, starts[rows.start : rows.stop + 1]))
            batch.submit()
        return self._replace(bands=bands)

    def _collected(self, rows: range, size: int) -> Lists:
        collected = Lists.empty(self.batch, 1, size, wide=True)
        self.batch.clear(filled := self.batch.scratch(1))
        params = {"first_collected": rows.start, "collected_rows": len(rows)}
        for band in self.bands:
            buffers = {"edges": band.edges, "collected": collected.buffer, "filled": filled.buffer}
            launch_items(self.batch, "graph/edges", band.size, buffers, params, step="collect")
        return collected

    def components(self, least_weight: float) -> Array:
        """Label the rows that edges of at least this weight link, as `connected_components` does."""
        components, params = Components(self.batch, self.rows), {"least_weight": least_weight}
        for band in self.bands:
            pairs = self.batch.scratch(2 * band.size)
            buffers = {"edges": band.edges, "pairs": pairs.buffer}
            launch_items(self.batch, "graph/edges", band.size, buffers, params, step="link")
            components.join(pairs)
        components.number(labels := np.empty(self.rows, np.int64))
        return labels

    def on_host(self) -> tuple[Array, Array, Array]:
        """Give the weights, their columns and the start of each row, which make a CSR matrix."""
        pieces = []
        for band in self.bands:
            for part in split(range(band.size), self.batch.device.limits.staging_words // EDGE_WORDS):
                edges = np.empty((len(part), EDGE_WORDS), np.uint32)
                download_into(self.batch, Span(band.edges, part.start * EDGE_WORDS, edges.size), edges)
                pieces.append(edges.take(np.flatnonzero(edges[:, 2]), axis=0).T)
        rows, columns, weights = map(np.concatenate, zip(*pieces, strict=True))
        return (
            weights.view(np.float32),
            columns,
            np.searchsorted(rows, np.arange(self.rows + 1, dtype=np.uint32)),
        )
