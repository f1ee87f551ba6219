"""Choosing HDBSCAN's clusters from a single-linkage hierarchy, by scikit-learn's rules.

Seen from the top, a cluster sheds small groups of rows as the density rises, until it splits in two large
ones or is gone. The density of a merge is one over its height. Clusters are numbered children first, so the
last is the root.
"""

import numpy as np

from ..runtime.host import Array, put, take
from .linkage import Hierarchy, first_marked


class CondensedTree:
    """The clusters of at least `min_size` rows, in a hierarchy of two rows or more."""

    def __init__(self, hierarchy: Hierarchy, min_size: int) -> None:
        children, heights, sizes = hierarchy
        count = len(sizes) + 1
        # Each node's parent, as the number of a merge. The last merge is its own.
        parents = np.full(2 * count - 1, count - 2)
        for side in children:
            put(parents, side, np.arange(count - 1))
        above, is_large = parents[count:], sizes >= min_size
        is_large[-1] = True
        is_split = np.bincount(above[:-1][is_large[:-1]], minlength=count - 1) == 2
        is_top = is_large & take(is_split, above)
        is_top[-1] = True
        tops = np.flatnonzero(is_top)
        clusters = take(np.cumsum(is_top) - 1, first_marked(above, is_top))
        with np.errstate(divide="ignore"):
            densities = 1 / heights.astype(np.float64)
        # Each row leaves one cluster, at the first merge above it that is large.
        leaving = take(first_marked(above, is_large), parents[:count])
        self._row_clusters, self._row_densities = take(clusters, leaving), take(densities, leaving)
        self._parents, self._sizes = clusters[above[tops]], sizes[tops]
        self._birth_heights, births = heights[above[tops]].astype(np.float64), densities[above[tops]]
        births[-1] = 0
        self._deaths = np.zeros(len(tops))
        np.maximum.at(self._deaths, self._row_clusters, self._row_densities)
        self._deaths[self._parents[:-1]] = births[:-1]
        # scikit-learn takes the root's size to be that of its children.
        self._sizes[-1] = self._sizes[:-1][self._parents[:-1] == len(tops) - 1].sum()
        with np.errstate(invalid="ignore"):
            by_rows = self._row_densities - births[self._row_clusters]
            by_children = (births - births[self._parents]) * self._sizes
            self._stabilities = np.bincount(self._row_clusters, by_rows, len(tops))
            self._stabilities += np.bincount(self._parents, by_children, len(tops))

    def most_stable(self, max_size: float, allows_root: bool) -> Array:
        """Select by excess of mass: a cluster is kept unless its descendants together are more stable."""
        below, is_kept = [0.0] * len(self._parents), []
        columns = (each.tolist() for each in (self._parents, self._stabilities, self._sizes))
        for cluster, (parent, stability, size) in enumerate(zip(*columns, strict=True)):
            is_kept.append(not (below[cluster] > stability or size > max_size))
            below[parent] += stability if is_kept[-1] else below[cluster]
        is_kept[-1] &= allows_root
        return self._topmost(np.array(is_kept))

    def leaves(self) -> Array:
        """Select the clusters that never split, apart from the root."""
        return np.logical_not(np.bincount(self._parents, minlength=len(self._parents)))

    def merged(self, is_selected: Array, epsilon: float, allows_root: bool) -> Array:
        """Replace each selected cluster that was born below the height `epsilon` by one that was not."""
        root = len(self._parents) - 1
        is_last = (self._birth_heights > epsilon) | ((self._parents == root) & (not allows_root))
        is_low = is_selected & (self._birth_heights < epsilon)
        is_selected = is_selected & ~is_low
        is_selected[first_marked(self._parents, is_last)[is_low]] = True
        return self._topmost(is_selected)

    def _topmost(self, is_selected: Array) -> Array:
        is_inside = is_selected[first_marked(self._parents, is_selected)[self._parents]]
        is_inside[-1] = False
        return np.asarray(is_selected & ~is_inside)

    def labels(self, is_selected: Array, epsilon: float) -> tuple[Array, Array]:
        """Give each row's label, counted in the order of the clusters' first rows, and its probability."""
        owners, densities = first_marked(self._parents, is_selected)[self._row_clusters], self._row_densities
        is_member = is_selected[owners]
        if is_selected[-1]:
            is_member = densities >= (1 / epsilon if epsilon else self._deaths[-1])
        members, first_rows = np.flatnonzero(is_member), np.full(len(is_selected), len(owners))
        np.minimum.at(first_rows, owners[members], members)
        numbers, deaths = np.argsort(np.argsort(first_rows)), self._deaths[owners]
        shares = np.divide(densities, deaths, out=np.ones(len(owners)), where=densities < deaths)
        return np.where(is_member, numbers[owners], -1), (shares * is_member).astype(np.float32)
