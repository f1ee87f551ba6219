"""Taking removed nodes out of a graph. Only the lists that linked to them are worked on."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...index.contents import Contents
from ...runtime.host import Array, in_blocks
from ..graph import NO_LINK, NODE_BITS, PINNED, Layers, is_duplicate, upper_rows, upper_starts
from ..links import Links
from ..resident import ResidentGraph
from .growth import Growth
from .pins import reroute_pins

# Inserting a node anew takes a link from each of its neighbours, so that may spread.
_MOST_SPREADINGS = 3


class _Copies(NamedTuple):
    """The live nodes, by the vectors that they hold. Only an original has links."""

    heirs: Array  # for each original, the first live node with its vector, which takes its links; or -1
    earlier: Array  # for each of the `later` ones, the live node before it with its vector
    later: Array

    @classmethod
    def of(cls, base_links: Array, live: Array) -> "_Copies":
        """Find the copies from the links to duplicates, and clear those links."""
        owners = np.flatnonzero(is_duplicate(base_links[:, -1]))
        copies = base_links[owners, -1] & NODE_BITS
        base_links[owners, -1] = NO_LINK
        owners, copies = owners[copies > owners], copies[copies > owners]
        originals = np.arange(len(live))
        originals[copies] = owners
        for _ in range(len(copies).bit_length()):
            originals[copies] = originals[originals[copies]]
        nodes = np.flatnonzero(live)
        nodes = nodes[np.argsort(originals[nodes], kind="stable")]
        is_first = np.diff(originals[nodes], prepend=-1) > 0
        heirs = np.full(len(live), -1)
        heirs[originals[nodes[is_first]]] = nodes[is_first]
        return cls(heirs, np.roll(nodes, 1)[~is_first], nodes[~is_first])


def without_removed(
    old: ResidentGraph, new: Contents, ef_construction: int, seed: int, progress: bool | None
) -> ResidentGraph:
    """Give the graph without its removed nodes. `new` has the live rows of `old`, in their order."""
    if new.rows.count:
        old.links.check_editable()
    layers, live = old.layers(), old.table.live
    copies = _Copies.of(layers.base_links, live)
    originals = copies.heirs >= 0
    stays = _repairable(layers.base_links, originals)
    # Without pins, as in an imported graph, a repair could cut a cluster off.
    if 2 * np.count_nonzero(stays) <= np.count_nonzero(originals) or not layers.pinned()[originals].all():
        return Growth(old.emptied(), new, ef_construction, seed).run(progress)
    repinned = reroute_pins(layers.base_links, stays)

    # Removed nodes are numbered after the live ones, so that the repair can read their lists.
    count, ranks, removed = new.rows.count, np.cumsum(live) - 1, np.flatnonzero(~originals & ~live)
    heirs = ranks[copies.heirs]
    numbers = np.full(len(live) + 1, NO_LINK, np.uint32)
    numbers[:-1][stays], numbers[removed] = heirs[stays], count + np.arange(len(removed))
    sources, levels = np.full(count + len(removed), -1), np.zeros(count + len(removed), np.int64)
    sources[heirs[stays]], sources[count:] = np.flatnonzero(stays), removed
    levels[heirs[originals]], levels[count:] = layers.levels[originals], layers.levels[removed]
    owners, heights = upper_rows(levels)
    old_owners = sources[owners]
    upper_sources = np.where(old_owners < 0, -1, upper_starts(layers.levels)[old_owners] + heights - 1)
    base, base_damaged = _renumbered(layers.base_links, sources, numbers, count)
    upper, upper_damaged = _renumbered(layers.upper_links, upper_sources, numbers, count)
    base_damaged[numbers[repinned]] = True
    base_lists = np.outer(np.flatnonzero(base_damaged[:count]), (1, 0))
    upper_lists = np.stack([owners, heights], axis=1)[upper_damaged & (owners < count)]
    damaged = np.concatenate([base_lists, upper_lists])
    entry = layers.entry if stays[layers.entry] else np.where(stays, layers.levels, -1).argmax()
    links = Links.of(old.device, Layers(levels, base, upper, int(numbers[entry])), tidy=False)
    links = replace(
        links, nodes=count, upper_lists=int(levels[:count].sum()), top_level=int(layers.levels[entry])
    )
    del layers, base, upper

    graph = replace(old, rows=new.rows, table=new.table, links=links, has_duplicates=bool(len(copies.later)))
    unlinked = heirs[originals & ~stays]
    return Growth(graph, graph, ef_construction, seed).repair(
        damaged, unlinked, levels[unlinked], (ranks[copies.earlier], ranks[copies.later]), progress
    )


def _repairable(base_links: Array, originals: Array) -> Array:
    """Tell which nodes keep their place. One that loses most of its links is inserted anew instead."""
    stays = originals
    for _ in range(_MOST_SPREADINGS):
        is_leaving = stays & (_balance(base_links, stays) < 0)
        if not is_leaving.any():
            break
        stays = stays & ~is_leaving
    return stays


def _balance(base_links: Array, stays: Array) -> Array:
    """Give each node's links to nodes that stay, less its links to the others."""
    votes, balance = np.append(np.where(stays, 1, -1), 0).astype(np.int8), np.empty(len(stays), np.int16)

    def count(rows: slice) -> None:
        votes.take(base_links[rows] & NODE_BITS, mode="clip").sum(axis=1, dtype=np.int16, out=balance[rows])

    in_blocks(count, base_links)
    return balance


def _renumbered(table: Array, sources: Array, numbers: Array, count: int) -> tuple[Array, Array]:
    """Give these lists, where -1 is an empty one, and which of them lose a link. `count` nodes are live."""
    lists, damaged = np.empty((len(sources), table.shape[1]), np.uint32), np.empty(len(sources), bool)

    def renumber(rows: slice) -> None:
        links = table[sources[rows]]
        links[sources[rows] < 0] = NO_LINK
        nodes = numbers.take(links & NODE_BITS, mode="clip")
        damaged[rows] = ((nodes >= count) & (links != NO_LINK)).any(axis=1)
        lists[rows] = nodes | links & PINNED

    in_blocks(renumber, lists)
    return lists, damaged
