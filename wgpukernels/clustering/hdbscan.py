"""Clusters of any density: `hdbscan`."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..graph.spanning_tree import tree_edges
from ..inputs.arrays import AnyArray
from ..inputs.scalars import non_negative, one_of, positive_int, unwrapped, whole_number
from ..metrics.custom import Metric
from ..neighbors.self_search import self_search
from ..runtime.array import copy_on_device
from ..runtime.flags import flag
from ..runtime.host import Array
from .condensed_tree import CondensedTree
from .linkage import single_linkage


@dataclass(frozen=True, eq=False)
class HierarchicalClustering:
    """The clusters that `hdbscan` found.

    Attributes
    ----------
    labels : int64 array, (n,)
        Each row's cluster, or -1 for noise. Clusters are numbered in the order of their first rows.
    probabilities : float32 array, (n,)
        How firmly each row belongs to its cluster, up to 1. Noise has 0.
    linkage : float64 ndarray, (n - 1, 4)
        The single-linkage hierarchy by mutual reachability, for the functions of `scipy.cluster.hierarchy`.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> wk.hdbscan([[0], [1], [5]], 2, metric="cityblock").linkage.tolist()
    [[0.0, 1.0, 1.0, 2.0], [2.0, 3.0, 4.0, 3.0]]
    """

    labels: AnyArray
    probabilities: AnyArray
    linkage: Array


def hdbscan(
    x: ArrayLike,
    min_cluster_size: int = 5,
    min_samples: int | None = None,
    metric: str | Metric = "euclidean",
    *,
    selection: str = "eom",
    epsilon: float = 0.0,
    max_cluster_size: int | None = None,
    allow_single_cluster: bool = False,
    alpha: float = 1.0,
    packed: bool | int = False,
    progress: bool | None = None,
    **kwargs: Any,
) -> HierarchicalClustering:
    """Find clusters of any shape and density in the rows of `x` by HDBSCAN, with scikit-learn's rules.

    The hierarchy comes from the true minimum spanning tree, as `spanning_tree` gives it.

    Parameters
    ----------
    x : array_like or sparse matrix, (n, d)
    min_cluster_size : int
        The fewest rows that make a cluster, and at least 2.
    min_samples : int, optional
        A row's density is judged by its distance to this many rows, counting itself. More makes more rows
        noise, and takes longer. By default it is `min_cluster_size`.
    metric, packed, **kwargs
        As in `cdist`. Distances must not be negative, as those under "dot" can be.
    selection : {"eom", "leaf"}
        Whether to choose the most stable clusters ("excess of mass") or the smallest ones.
    epsilon : float
        Clusters that are nearer to each other than this are merged.
    max_cluster_size : int, optional
        "eom" splits a larger cluster, or drops it.
    allow_single_cluster : bool
        Whether the result may be one cluster.
    alpha : float
        Distances are divided by this, but core distances are not.
    progress : bool, optional
        Whether to show a progress bar. By default long work shows one on a terminal.

    Returns
    -------
    HierarchicalClustering
        With `labels`, `probabilities` and `linkage`. The first two are on the device if `x` is.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> wk.hdbscan([[0], [1], [2], [99], [20], [23], [26]], min_cluster_size=3).labels.tolist()
    [0, 0, 0, -1, 1, 1, 1]
    """
    min_size = whole_number("min_cluster_size", min_cluster_size, 2)
    min_samples = min_size if min_samples is None else positive_int("min_samples", min_samples)
    max_size = math.inf if max_cluster_size is None else positive_int("max_cluster_size", max_cluster_size)
    by_leaves = one_of("selection", selection, ("eom", "leaf")) == "leaf"
    allows_root = bool(flag("allow_single_cluster", allow_single_cluster))
    non_negative("epsilon", epsilon)
    epsilon = float(unwrapped("epsilon", epsilon))
    if not 1e-6 <= (core_scale := non_negative("alpha", alpha)) <= 1e6:
        raise ValueError(f"alpha must be from 1e-6 to 1e6, got {alpha}")
    with self_search(x, metric, kwargs, packed) as search:
        if search.count < (least := max(min_samples, 2)):
            raise ValueError(
                f"x must have at least {least:,} rows, got {search.count:,}; it needs 2, and as many as "
                "min_samples, which is min_cluster_size by default"
            )
        i, j, distances = tree_edges(search, min_samples, progress, core_scale)
    if distances[0] < 0:
        raise ValueError(
            f"a density needs distances of at least 0, and metric {search.metric.name!r} gave rows "
            f"{i[0]} and {j[0]} the distance {distances[0]:.6g}; for embeddings, use 'cosine'"
        )
    hierarchy = single_linkage(i, j, distances.astype(np.float64) / core_scale)
    tree = CondensedTree(hierarchy, min_size)
    selected = tree.leaves() if by_leaves else tree.most_stable(max_size, allows_root)
    results = tree.labels(tree.merged(selected, epsilon, allows_root), epsilon)
    labels, probabilities = (
        copy_on_device(search.batch.device, each) if search.resident else each for each in results
    )
    return HierarchicalClustering(labels, probabilities, hierarchy.linkage())
