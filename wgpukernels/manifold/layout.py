"""Moving a map's rows by stochastic gradient descent: the host side of `wgsl/manifold/layout.wgsl`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..graph.weighted import WeightedGraph, launch_items
from ..runtime.host import Array
from ..runtime.limits import LOOP_BUDGET
from ..runtime.shaders.bindings import named_pages
from .tables import Table

# A row forgets where it started an epoch after far fewer steps than this, so a hub needs no more.
_MOST_EDGES = 512
_EPOCHS_PER_SUBMISSION = 8


class Forces(NamedTuple):
    """Places at a squared distance s have the similarity 1 / (1 + a * s**b)."""

    a: float
    b: float
    repulsion: float
    negative_samples: int
    rate: float  # the first epoch's learning rate


def fit_curve(min_dist: float, spread: float) -> tuple[float, float]:
    """Give the `a` and `b` whose similarity best fits one that is 1 up to `min_dist`, and then decays."""
    distances = np.linspace(0, 3, 300)[1:]  # in units of the spread
    wanted = np.exp(-np.maximum(distances - min_dist / spread, 0))
    terms, solution = np.column_stack([np.ones(len(distances)), 2 * np.log(distances)]), np.array([0.0, 1.0])
    for _ in range(50):  # Gauss-Newton steps on log(a) and b
        similarities = 1 / (1 + np.exp(terms @ solution))
        slopes = terms * (similarities * (1 - similarities))[:, None]
        solution += np.linalg.lstsq(slopes, similarities - wanted, rcond=None)[0]
    return float(np.exp(solution[0]) / spread ** (2 * solution[1])), float(solution[1])


def lay_out(
    graph: WeightedGraph,
    start: Array,
    forces: Forces,
    epochs: int,
    seed: int,
    advance: Callable[[int], object],
    *,
    new: bool = False,
) -> Array:
    """Give the places of the graph's rows. If they are `new`, its edges lead to fixed places in `start`."""
    batch, (count, dim) = graph.batch, start.shape
    places, moved = Table(batch, count, dim, start), Table(batch, graph.rows, dim)
    steps = forces.negative_samples + 2
    shared = {
        **forces._asdict(),
        "seed": seed,
        "count": count,
        "most_edges": min(_MOST_EDGES, LOOP_BUDGET // 2 // steps),
    }
    shape = {"pages": places.pages, "moved_pages": moved.pages, "quads": places.quads, "new": new}
    for epoch in range(epochs):
        tables = named_pages("places", places.storage.pages) | named_pages("moved", moved.storage.pages)
        for band in graph.bands:
            params = {
                **shared,
                "first_row": band.rows.start,
                "epoch": epoch,
                "rate": forces.rate * (1 - epoch / epochs),
            }
            reads = band.size // len(band.rows) * steps * places.quads
            launch_items(
                batch, "manifold/layout", len(band.rows), {**tables, **band.buffers}, params, reads, **shape
            )
        if not new:
            places, moved = moved, places
        if epoch % _EPOCHS_PER_SUBMISSION == 0:
            batch.submit()
        advance(1)
    return (moved if new else places).on_host()
