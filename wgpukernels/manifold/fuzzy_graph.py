"""UMAP's graph of fuzzy weights: the host side of `wgsl/manifold/memberships.wgsl` and `supervise.wgsl`."""

import math

import numpy as np

from ..graph.weighted import EDGE_WORDS, Band, WeightedGraph, launch_items
from ..runtime.host import Array
from ..runtime.limits import split
from ..runtime.memory.storage import Pages, Storage
from ..runtime.memory.transfer import upload_numbers
from ..runtime.shaders.bindings import named_pages
from ..runtime.submit.launcher import Batch

_BISECTIONS = 24  # shared with the kernel


def memberships(
    batch: Batch, distances: Array, ids: Array, connectivity: float, *, new: bool
) -> WeightedGraph:
    """Give each row an edge to each of its nearest rows. A distance of inf gives one of weight 0.

    A row's weights add up to log2(n_neighbors), apart from its own. A fitted row is not in its list. A `new`
    row has no weight of its own, and umap-learn leaves its nearest's out of that sum in its place.
    """
    (count, length), bands = ids.shape, []
    for rows in split(range(count), batch.device.limits.chunk_words // (EDGE_WORDS * length)):
        edges, some = batch.scratch(EDGE_WORDS * length * len(rows)).buffer, slice(rows.start, rows.stop)
        buffers = {
            "distances": upload_numbers(batch, distances[some].reshape(-1).view(np.uint32)),
            "ids": upload_numbers(batch, ids[some].reshape(-1)),
            "edges": edges,
        }
        params = {
            "first_row": rows.start,
            "length": length,
            "first_summed": int(new),
            "total": math.log2(length + (not new)),
            "connectivity": float(connectivity),
        }
        launch_items(batch, "manifold/memberships", len(rows), buffers, params, _BISECTIONS * length // 4)
        bands.append(Band.of(batch, rows, edges, np.arange(len(rows) + 1) * length))
    return WeightedGraph(batch, count, bands)


def fuzzy_graph(
    batch: Batch, distances: Array, ids: Array, connectivity: float, union_share: float
) -> WeightedGraph:
    """Give the symmetric graph of some rows, from their nearest others."""
    directed = memberships(batch, distances, ids, connectivity, new=False)
    batch.submit()
    return directed.symmetrised(np.bincount(ids.reshape(-1), minlength=len(ids)) + ids.shape[1], union_share)


def supervise(graph: WeightedGraph, classes: Array, target_weight: float) -> None:
    """Weaken the edges between classes, by umap-learn's `target_weight`. A class of -1 is unknown."""
    # A row's record is its class, and then a word of zeros.
    table = Storage.of(graph.batch.device, classes.astype(np.uint32).astype(np.uint64))
    params = {"unknown": math.exp(-1), "different": math.exp(-2.5 / max(1 - target_weight, 1e-9))}
    for step in ("weaken", "restore"):
        for band in graph.bands:
            buffers = {"edges": band.edges, **named_pages("classes", table.pages)}
            launch_items(
                graph.batch,
                "manifold/supervise",
                band.size,
                buffers,
                params,
                step=step,
                pages=Pages.of(table, 2),
            )
