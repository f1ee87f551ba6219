"""The minimum spanning tree of an array's rows: `spanning_tree`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.scalars import positive_int
from ..metrics.custom import Metric
from ..neighbors.results import Pairs
from ..neighbors.self_search import Found, SelfSearch, place_lists, self_search
from ..runtime.array import copy_on_device
from ..runtime.host import Array, take
from ..runtime.memory.transfer import download
from ..runtime.progress import staged_progress
from ..selection.keys import NONE, key_of, keys_of, values_of
from ..selection.lists import Lists
from .boruvka import Boruvka

# A list goes this far past the row's core distance. Longer ones save searches, but take longer to find.
_SPARE_NEIGHBORS = 10


def spanning_tree(
    x: ArrayLike,
    metric: str | Metric = "euclidean",
    *,
    min_samples: int = 1,
    packed: bool | int = False,
    progress: bool | None = None,
    **kwargs: Any,
) -> Pairs:
    """Find the minimum spanning tree of the rows of `x`: the shortest set of edges that links them all.

    Parameters
    ----------
    x : array_like or sparse matrix, (n, d)
    metric, packed, **kwargs
        As in `cdist`.
    min_samples : int
        Above 1, an edge's length is its mutual reachability, as in HDBSCAN. That is the largest of its
        distance and its ends' core distances, within which each has `min_samples` rows, counting itself.
    progress : bool, optional
        Whether to show a progress bar. By default long work shows one on a terminal.

    Returns
    -------
    Pairs
        `i`, `j` and `distances` of the n - 1 edges, with `i < j`, shortest first. Among equal edges the lower
        `(i, j)` is preferred, and comes first. They are on the device if `x` is.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> tree = wk.spanning_tree([[0], [9], [1], [5]], "cityblock")
    >>> tree.i.tolist(), tree.j.tolist(), tree.distances.tolist()
    ([0, 1, 2], [2, 3, 3], [1.0, 4.0, 4.0])
    """
    min_samples = positive_int("min_samples", min_samples)
    with self_search(x, metric, kwargs, packed) as search:
        edges = tree_edges(search, min_samples, progress)
    return Pairs(*(copy_on_device(search.batch.device, each) if search.resident else each for each in edges))


def tree_edges(
    search: SelfSearch, min_samples: int, progress: bool | None, core_scale: float = 1
) -> tuple[Array, Array, Array]:
    """Give the tree as `spanning_tree` does, on the host. Core distances are multiplied by `core_scale`."""
    batch, count, core_rank = search.batch, search.count, min_samples - 2
    if min_samples > max(count, 1):
        raise ValueError(f"min_samples must be at most the {count:,} rows of x, got {min_samples:,}")
    forest, cores = Boruvka(search, min_samples - 1 + _SPARE_NEIGHBORS), np.zeros(count, np.uint32)

    def keep(found: Found) -> None:
        forest.keep(found)
        if 0 <= (rank := core_rank - found.first_rank) < found.lists.length:
            entries = Lists.empty(batch, len(found.rows), 1)
            place_lists(batch, found.lists, entries, first_rank=rank)
            keys, rows = download(batch, entries.span).reshape(-1, 2).T
            with np.errstate(all="ignore"):
                keys = keys if core_scale == 1 else keys_of(values_of(keys) * np.float32(core_scale))
            cores[found.rows] = np.where(rows == NONE, NONE, keys)

    with staged_progress(progress, "spanning tree") as stages:
        with stages.own(0.6, count**2) as advance:
            search.nearest(np.arange(count), max(forest.list_length, core_rank + 1), keep, advance=advance)
        with stages.own(0.4) as advance:
            forest.run(cores, advance)
    return _in_order(forest.edges())


def _in_order(edges: Array) -> tuple[Array, Array, Array]:
    # Components with no finite distance between them are joined to row 0.
    # That row's own component gets a loop, which is the only edge to end at row 0.
    edges[edges[:, 1] == NONE, :2] = key_of(np.inf), 0
    columns = np.ascontiguousarray(edges.T)
    order = np.flatnonzero(columns[2])
    for column in columns[::-1]:
        # Sorting a value and its place as one integer is many times as fast as a stable sort.
        keyed = take(column, order).astype(np.uint64) << 32 | np.arange(len(order), dtype=np.uint64)
        keyed.sort()
        order = take(order, keyed.view(np.int64) & NONE)
    keys, i, j = (take(column, order) for column in columns)
    return i.astype(np.int64), j.astype(np.int64), values_of(keys)
