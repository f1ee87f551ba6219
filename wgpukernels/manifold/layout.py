"""Moving a map's rows by stochastic gradient descent: the host side of `wgsl/manifold/layout.wgsl`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..graph.weighted import WeightedGraph, launch_items
from ..runtime.host import Array
from ..runtime.limits import LOOP_BUDGET
from ..runtime.shaders.bindings import named_pages
from .tables import Table

# In one pass a hub reads at most this many times a row's mean number of edges, which is enough to place it.
_HUB_EDGES = 4
_UNROLLED_QUADS = 16
_PASSES_PER_SUBMISSION = 8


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
    advance: Callable[[float], object],
    *,
    new: bool = False,
) -> Array:
    """Give the places of the graph's rows. If they are `new`, its edges lead to fixed places in `start`.

    An edge and its reverse each pull a fitted row once an epoch, so its epoch is two passes, which share the
    push of the random rows. One pass with twice the pull tears thin shapes.
    """
    batch, (count, dim), passes = graph.batch, start.shape, 1 if new else 2
    places, moved = Table(batch, count, dim, start), Table(batch, graph.rows, dim)
    steps, mean_edges = forces.negative_samples + 1, sum(band.size for band in graph.bands) // graph.rows
    shape = {
        "pages": places.pages,
        "moved_pages": moved.pages,
        "quads": places.quads,
        "new": new,
        "negative_samples": forces.negative_samples,
        "unrolled": batch.tuning.unrolled and steps * places.quads <= _UNROLLED_QUADS,
    }
    most_edges = min(_HUB_EDGES * mean_edges, LOOP_BUDGET // 4 // steps)
    shared = {"a": forces.a, "b": forces.b, "repulsion": forces.repulsion, "seed": seed, "count": count}
    for number in range(passes * epochs):
        rate = forces.rate * (1 - (epoch := number // passes) / epochs)
        params = {**shared, "epoch": epoch, "pass_number": number, "rate": rate, "push_rate": rate / passes}
        tables = named_pages("places", places.storage.pages) | named_pages("moved", moved.storage.pages)
        for band in graph.bands:
            own = {**params, "first_row": band.rows.start, "most_edges": most_edges}
            reads = mean_edges * steps * places.quads
            launch_items(
                batch, "manifold/layout", len(band.rows), {**tables, **band.buffers}, own, reads, **shape
            )
        if not new:
            places, moved = moved, places
        if number % _PASSES_PER_SUBMISSION == 0:
            batch.submit()
        advance(1 / passes)
    return (moved if new else places).on_host()
