"""The single-linkage hierarchy of a spanning tree, with no loop over its rows.

Merging the edges one by one would be sequential. But Borůvka's rounds, run on the tree itself, give nested
groups of rows that are only log(n) deep. A group's *exit* is its lightest edge to the outside. Each edge is
the exit of some group, and when its turn comes, it attaches that group to the first enclosing one whose own
exit is heavier. So each group grows by a chain of merges, and all chains can be listed by one sort.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..runtime.host import Array, put, take

_BLOCK = 1 << 15  # this many pointers stay in the cache


class Hierarchy(NamedTuple):
    """Rows are the nodes up to n, and merge number e makes node n + e, as in SciPy."""

    children: Array  # (2, n - 1)
    heights: Array
    sizes: Array

    def linkage(self) -> Array:
        """Give SciPy's matrix."""
        first, second = self.children
        columns = [np.minimum(first, second), np.maximum(first, second), self.heights, self.sizes]
        return np.stack(columns, axis=1, dtype=np.float64)


class _Groups(NamedTuple):
    """The groups of every round, numbered from the rows to the one that holds them all."""

    exits: Array  # the last group's is past every edge
    enclosing: Array
    is_seed: Array  # of two groups with one exit, the first: the others in their enclosing group attach to it
    round_starts: list[int]


def single_linkage(i: Array, j: Array, heights: Array) -> Hierarchy:
    """Give the hierarchy of a spanning tree whose edges come lightest first."""
    count, groups = len(i) + 1, _nested_groups(i, j)
    exits, owners = groups.exits[:-1], _owners(groups)
    sizes = np.zeros(len(groups.exits), np.int64)
    sizes[:count] = 1
    for start, stop in pairwise(groups.round_starts):
        np.add.at(sizes, owners[start:stop], sizes[start:stop].copy())
    # The next arrays list the merges chain after chain, in the order of the owners. A chain's first merge
    # joins its seed and an attached group. Each later one joins the merge before it and an attached group.
    attached, seeds = np.empty(count - 1, np.int64), np.flatnonzero(groups.is_seed)
    others = np.flatnonzero(~groups.is_seed)
    put(attached, edges := take(exits, others), others)
    chained = np.sort((take(owners, others) - count) << 32 | edges)
    edges, starts = chained & 0xFFFFFFFF, np.flatnonzero(np.diff(chained >> 32, prepend=-1))
    attached = take(attached, edges)
    # A group's node is its row, or the last merge of its chain.
    nodes = np.concatenate([np.arange(count), count + edges[np.roll(starts, -1) - 1]])
    grown = count + np.roll(edges, 1)
    grown[starts] = nodes[seeds]
    added = take(sizes, attached)
    added[starts] += sizes[seeds]
    # Taking away each chain's total makes one running sum start again at the next chain.
    added[starts[1:]] -= sizes[count:-1]
    merges = np.empty((3, count - 1), np.int64)
    for column, values in zip(merges, (grown, take(nodes, attached), np.cumsum(added)), strict=True):
        put(column, edges, values)
    return Hierarchy(merges[:2], heights, merges[2])


def _nested_groups(i: Array, j: Array) -> _Groups:
    past_edges, edges, starts = len(i), np.arange(len(i)), [0]
    exits, enclosing, is_seed = [], [], [np.empty(0, bool)]
    while len(edges):
        groups, places = np.arange(len(edges) + 1), np.arange(len(edges))
        lightest = np.full(len(groups), len(edges))
        np.minimum.at(lightest, i, places)
        np.minimum.at(lightest, j, places)
        targets = take(i + j, lightest) - groups
        seeds = (take(targets, targets) == groups) & (groups < targets)
        np.copyto(targets, groups, where=seeds)
        numbers = take(np.cumsum(seeds) - 1, _followed(targets, slice(None)))
        starts.append(starts[-1] + len(groups))
        exits.append(take(edges, lightest))
        enclosing.append(starts[-1] + numbers)
        is_seed.append(seeds)
        is_left = np.ones(len(edges), bool)
        is_left[lightest] = False
        left = np.flatnonzero(is_left)
        edges, i, j = edges[left], take(numbers, i[left]), take(numbers, j[left])
    return _Groups(
        np.concatenate([*exits, [past_edges]]),
        np.concatenate([*enclosing, [starts[-1]]]),
        np.concatenate(is_seed),
        starts,
    )


def _owners(groups: _Groups) -> Array:
    """Give the group in whose chain each group's exit lies."""
    owners = groups.enclosing[:-1].copy()
    climbing = np.flatnonzero(take(groups.exits, owners) < groups.exits[:-1])
    above, exits = owners[climbing], groups.exits[climbing]
    while len(climbing):
        owners[climbing] = above = take(groups.enclosing, above)
        still = np.flatnonzero(take(groups.exits, above) < exits)
        climbing, above, exits = climbing[still], above[still], exits[still]
    return owners


def _followed(pointers: Array, some: slice) -> Array:
    """Make `some` pointers lead straight to the ends of their paths. An end points to itself."""
    while not np.array_equal(further := take(pointers, pointers[some]), pointers[some]):
        pointers[some] = further
    return pointers


def first_marked(parents: Array, is_marked: Array) -> Array:
    """Give each node's first marked ancestor, counting itself. Parents come after their children."""
    pointers = np.where(is_marked, np.arange(len(parents)), parents)
    for stop in range(len(parents), 0, -_BLOCK):
        _followed(pointers, slice(max(stop - _BLOCK, 0), stop))
    return pointers
