"""Clusters of one density: `dbscan`.

Each row keeps only a few of its neighbours within `eps`. Those decide most rows, and join most core rows. The
rest are searched for again, and `graph/boruvka.py` finds the links that the short lists miss.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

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
from ..runtime.progress import staged_progress
from ..runtime.shaders.bindings import named_pages
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import Batch
from ..selection.keys import NONE
from ..selection.lists import Lists

_SHORTEST_LIST = 12
_GROWTH = 8  # of the lists of rows that are searched for again
_ROUNDING = 2.0**-48  # a sum of weights may fall short of `min_samples` by this share
_WIDEST_WEIGHTS = 2.0**40  # the most that their magnitudes may add up to, in units of `min_samples`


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
        with staged_progress(progress, "dbscan") as stages:
            with stages.own(0.7, search.count**2) as advance:
                core, relisted = _core_rows(
                    search, forest, _Weights.of(weights, search.count, min_samples), advance
                )
            with stages.own(0.3) as advance:
                forest.run(np.where(core, np.uint32(0), np.uint32(NONE)), advance, takes_any=True)
                labels = _labels(search, forest, core, relisted)
    resident = search.resident or isinstance(weights, DeviceArray)
    return DensityClustering(copy_on_device(search.batch.device, labels) if resident else labels, core)


class _Weights(NamedTuple):
    """The rows' weights and `min_samples`, as whole numbers of one tiny unit, so that sums are exact."""

    each: Array | None  # None if every row counts as 1
    needed: int
    negative_sum: int
    positive_sum: int

    @classmethod
    def of(cls, given: AnyArray | None, count: int, min_samples: int) -> "_Weights":
        if given is None:
            return cls(None, min(min_samples, count + 1), 0, count)
        if given.shape not in ((count,), ()):
            raise ValueError(f"sample_weight must have shape ({count},), one for each row, got {given.shape}")
        weights = np.asarray(given, np.float64)
        refuse_first("sample_weight", weights, lambda some: ~np.isfinite(some), "finite")
        weights, needed = np.broadcast_to(weights, count), float(min(min_samples, 10**300))
        with np.errstate(over="ignore", under="ignore"):
            # A weight that outweighs all those of the other sign need be no larger.
            weights = np.maximum(weights, -2 * weights.sum(where=weights > 0))
            weights = np.minimum(weights, 2 * (needed - weights.sum(where=weights < 0)))
            if not (total := np.abs(weights).sum() + needed) <= _WIDEST_WEIGHTS * needed:
                raise ValueError(
                    "sample_weight has weights of both signs that are too large to add up beside min_samples"
                )
            power = 61 - math.frexp(total)[1]
            each = np.ceil(np.ldexp(weights, power)).astype(np.int64)
        # A sum that only float64's rounding keeps from `min_samples`, as of 0.3 and 0.7, reaches it.
        least = math.ceil(math.ldexp(needed * (1 - _ROUNDING), power))
        return cls(each, least, int(each.sum(where=each < 0)), int(each.sum(where=each > 0)))


def _core_rows(
    search: SelfSearch, forest: Boruvka, weights: _Weights, advance: Callable[[float], object]
) -> tuple[Array, dict[int, Array]]:
    """Find the core rows, and give the forest its lists.

    A row with a full list that cannot decide it is searched for again, with a longer one. Those that prove
    not to be core rows are given too, by the length of the list that held all their neighbours.
    """
    batch, count, own = search.batch, search.count, weights.each
    weight_table = None if own is None else Storage.of(batch.device, own)
    longest = (weights.needed if own is None else count) - 1 if weights.positive_sum >= weights.needed else 0
    totals, counts, core = np.zeros(count, np.int64), np.zeros(count, np.int64), np.zeros(count, bool)

    def tally(is_first: bool, found: Found) -> None:
        if is_first:
            forest.keep(found)
        counts[found.rows] += found.counts
        if weight_table:
            totals[found.rows] += _combined(batch, "sum", weight_table, found.lists)

    rows, k, relisted = np.arange(count), forest.list_length, {}
    while len(rows):
        is_first = k == forest.list_length
        search.nearest(rows, k, partial(tally, is_first), advance=advance)
        sums = counts[rows] + 1 if own is None else totals[rows] + own[rows]
        core[rows] = sums >= weights.needed
        is_undecided = (counts[rows] == k) & (k < longest) & (sums + weights.negative_sum < weights.needed)
        if not is_first:
            relisted[k] = rows[~(is_undecided | core[rows])]
        rows, k = rows[is_undecided], min(_GROWTH * k, longest)
        totals[rows] = counts[rows] = 0
    return core, relisted


def _labels(search: SelfSearch, forest: Boruvka, core: Array, relisted: dict[int, Array]) -> Array:
    """Number the core rows' clusters, and give each other row the first cluster among its neighbours."""
    batch, count, first_rows = search.batch, search.count, forest.first_rows()
    if not core.any():
        return np.full(count, -1, np.int64)
    numbers = np.cumsum(core & (first_rows == np.arange(count)))
    # As unsigned words, -1 is past every label.
    core_labels, borders = np.where(core, take(numbers, first_rows) - 1, -1), np.full(count, NONE, np.int64)
    label_table = Storage.of(batch.device, core_labels)

    def claim(rows: Array | slice, lists: Lists) -> None:
        borders[rows] = np.minimum(borders[rows], _combined(batch, "min", label_table, lists))

    for band, lists in forest.kept:
        claim(slice(band.start, band.stop), lists)
    for k, rows in relisted.items():
        search.nearest(rows, k, lambda found: claim(found.rows, found.lists))
    return np.where(core | (borders == NONE), core_labels, borders)


def _combined(batch: Batch, combine: str, table: Storage, lists: Lists) -> Array:
    """Give the "sum" of the table's int64 values over each list, or the "min" of their low words."""
    threads = batch.tuning.elementwise_threads
    batch.clear(totals := batch.scratch(2 * lists.lists))
    batch.launch(
        kernel("clustering/neighborhoods", combine=combine, pages=Pages.of(table, 2), threads=threads),
        {"lists": lists.buffer, **named_pages("values", table.pages), "totals": totals.buffer},
        groups=ceil_div(lists.lists * lists.length, threads),
        params={"lists": lists.lists, "length": lists.length},
    )
    found = download(batch, totals).view(np.int64)
    return found if combine == "sum" else NONE - found
