"""Clusters of one density: `dbscan`.

Each row keeps only a few of its neighbours within `eps`. Those decide most rows, and join most core rows. The
rest are searched for again, and `graph/boruvka.py` finds the links that the short lists miss.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..graph.boruvka import Boruvka
from ..inputs.arrays import AnyArray, real_array
from ..inputs.row_checks import refuse_first
from ..inputs.scalars import positive_int
from ..metrics.custom import Metric
from ..metrics.spec import Family
from ..neighbors.boundary import read_radius
from ..neighbors.self_search import Found, SelfSearch, self_search
from ..runtime.array import DeviceArray, copy_on_device
from ..runtime.host import Array, take
from ..runtime.limits import ceil_div
from ..runtime.memory.storage import Pages, Storage
from ..runtime.memory.transfer import download
from ..runtime.shaders.bindings import named_pages
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import Batch
from ..selection.keys import NONE
from ..selection.lists import Lists

_SHORTEST_LIST = 12
_GROWTH = 8  # of the lists of rows that are searched for again


@dataclass(frozen=True, eq=False)
class DensityClustering:
    """The clusters that `dbscan` found.

    Attributes
    ----------
    labels : int64 array, (n,)
        Each row's cluster, or -1 for noise. Clusters are numbered in the order of their first core rows.
    core : bool ndarray, (n,)
        Whether each row has at least `min_samples` rows within `eps`.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> wk.dbscan([[0], [1], [2], [9]], 1, 3).core.tolist()
    [False, True, False, False]
    """

    labels: AnyArray
    core: Array


def dbscan(
    x: ArrayLike,
    eps: float,
    min_samples: int = 5,
    metric: str | Metric = "euclidean",
    *,
    sample_weight: ArrayLike | None = None,
    packed: bool | int = False,
    progress: bool | None = None,
    **kwargs: Any,
) -> DensityClustering:
    """Find the dense regions of the rows of `x` by DBSCAN, with scikit-learn's labels.

    Core rows that are within `eps` of each other share a cluster. Any other row takes the first cluster that
    has a core row within `eps` of it, or is noise. Memory grows with the number of rows, whatever `eps` is.

    Parameters
    ----------
    x : array_like or sparse matrix, (n, d)
    eps : float
        The radius of a neighbourhood. As in `radius_search`, it includes its boundary.
    min_samples : int
        The rows that a core row's neighbourhood must have, counting itself.
    metric, packed, **kwargs
        As in `cdist`.
    sample_weight : array_like, (n,), optional
        How many rows each one counts as. A negative weight can keep its neighbours from being core rows.
    progress : bool, optional
        Whether to show a progress bar. By default long work shows one on a terminal.

    Returns
    -------
    DensityClustering
        With `labels` and `core`. The labels are on the device if an argument is.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> wk.dbscan([[0], [1], [2], [9], [20], [21]], eps=1, min_samples=2).labels.tolist()
    [0, 0, 0, -1, 1, 1]
    """
    eps, min_samples = read_radius(eps, "eps"), positive_int("min_samples", min_samples)
    weights = None if sample_weight is None else real_array("sample_weight", sample_weight)
    with self_search(x, metric, kwargs, packed, eps) as search:
        if eps < 0 and not (search.metric.family is Family.INNER_PRODUCT or search.metric.formula.user_code):
            raise ValueError(f"eps must be at least 0 under metric {search.metric.name!r}, got {eps}")
        forest = Boruvka(search, max(min_samples - 1, _SHORTEST_LIST))
        with forest.progress(progress):
            core, crowded = _core_rows(search, forest, min_samples, weights)
            forest.run(np.where(core, np.uint32(0), np.uint32(NONE)), takes_any=True)
            labels = _labels(search, forest, core, crowded)
    resident = search.resident or isinstance(weights, DeviceArray)
    return DensityClustering(copy_on_device(search.batch.device, labels) if resident else labels, core)


def _core_rows(
    search: SelfSearch, forest: Boruvka, min_samples: int, given_weights: AnyArray | None
) -> tuple[Array, dict[int, Array]]:
    """Find the core rows, and give the forest its lists.

    Also give the other rows that have more neighbours than such a list holds, by a length that holds them.
    """
    batch, count = search.batch, search.count
    weights, needed = _whole_weights(given_weights, count, min_samples)
    table = None if given_weights is None else Storage.of(batch.device, weights)
    may_fall = weights.min(initial=0) < 0
    longest = count - 1 if table else min(min_samples, count) - 1
    totals, counts, core = np.zeros(count, np.int64), np.zeros(count, np.int64), np.zeros(count, bool)

    def tally(is_first: bool, found: Found) -> None:
        if is_first:
            forest.keep(found)
        counts[found.rows] += found.counts
        if table:
            totals[found.rows] += _combined(batch, "sum", table, found.lists)

    rows, k, crowded = np.arange(count), forest.list_length, {}
    while len(rows):
        is_first = k == forest.list_length
        search.nearest(rows, k, partial(tally, is_first))
        core[rows] = (totals if table else counts)[rows] + weights[rows] >= needed
        is_open = (counts[rows] == k) & (k < longest) & (may_fall | ~core[rows])
        if not is_first:
            crowded[k] = rows[~(is_open | core[rows])]
        rows, k = rows[is_open], min(_GROWTH * k, longest)
        totals[rows] = counts[rows] = 0
    return core, crowded


def _whole_weights(given: AnyArray | None, count: int, min_samples: int) -> tuple[Array, int]:
    """Give the weights and `min_samples` as whole numbers of a tiny unit, so that sums are exact.

    Weights are rounded up, so ten of 0.1 reach 1.
    """
    if given is None:
        return np.broadcast_to(np.int64(1), count), min(min_samples, count + 1)
    if given.shape not in ((count,), ()):
        raise ValueError(f"sample_weight must have shape ({count},), one for each row, got {given.shape}")
    weights = np.asarray(given, np.float64)
    refuse_first("sample_weight", weights, lambda some: ~np.isfinite(some), "finite")
    weights = np.broadcast_to(weights, count)
    # A weight that outweighs all the negative ones need be no larger.
    weights = np.minimum(weights, 2 * (min_samples - weights.sum(where=weights < 0)))
    power = 61 - int(np.frexp(np.abs(weights).sum() + min_samples)[1])
    with np.errstate(under="ignore"):
        return np.ceil(np.ldexp(weights, power)).astype(np.int64), int(np.ceil(np.ldexp(min_samples, power)))


def _labels(search: SelfSearch, forest: Boruvka, core: Array, crowded: dict[int, Array]) -> Array:
    batch, count, first_rows = search.batch, search.count, forest.first_rows()
    numbers = np.cumsum(core & (first_rows == np.arange(count)))
    # Each row's cluster, counted back from NONE so that the first is the largest. Noise has 0.
    claims = np.where(core, NONE + 1 - take(numbers, first_rows), 0)
    table, borders = Storage.of(batch.device, claims), np.zeros(count, np.int64)

    def claim(rows: Array | slice, lists: Lists) -> None:
        borders[rows] = np.maximum(borders[rows], _combined(batch, "max", table, lists))

    for band, lists in forest.kept:
        claim(slice(band.start, band.stop), lists)
    for k, rows in crowded.items():
        search.nearest(rows, k, lambda found: claim(found.rows, found.lists))
    claims = np.where(core, claims, borders)
    return np.where(claims > 0, NONE - claims, -1)


def _combined(batch: Batch, combine: str, table: Storage, lists: Lists) -> Array:
    """Give the "sum" or the "max" of the table's int64 values over each list."""
    threads = batch.tuning.elementwise_threads
    batch.clear(totals := batch.scratch(2 * lists.lists))
    batch.launch(
        kernel("clustering/neighborhoods", combine=combine, pages=Pages.of(table, 2), threads=threads),
        {"lists": lists.buffer, **named_pages("values", table.pages), "totals": totals.buffer},
        groups=ceil_div(lists.lists * lists.length, threads),
        params={"lists": lists.lists, "length": lists.length},
    )
    return download(batch, totals).view(np.int64)
