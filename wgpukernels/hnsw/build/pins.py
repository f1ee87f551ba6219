"""Keeping the pinned links strongly connected when nodes leave a graph.

The pins form cycles that meet at single nodes. A node's first pin leads on round its own cycle, and each
further one starts a cycle of its dependents, whose last one pins it back. A node that leaves has those cycles
threaded into its own, in its place. So no node gains a pin.
"""

import numpy as np

from ...runtime.host import Array
from ..graph import NO_LINK, NODE_BITS, PINNED, is_pinned


def reroute_pins(base_links: Array, stays: Array) -> Array:
    """Rewrite the pins of the nodes that stay, so that none leads to one that leaves. Gives those changed."""
    nodes = len(stays)
    owners, slots = np.divmod(np.flatnonzero(is_pinned(base_links)), base_links.shape[1])
    targets = (base_links[owners, slots] & NODE_BITS).astype(np.int64)
    is_first = np.diff(owners, prepend=-1) > 0
    onward = np.arange(nodes)
    onward[owners[is_first]] = targets[is_first]

    orphaned = ~is_first & ~stays[owners]
    anchors, heads, tails = _cycles(onward, owners[orphaned], targets[orphaned])
    # Step v arrives at node v, and step nodes + v departs from it. A path ends at a node that stays.
    arrivals = np.arange(nodes) + nodes * ~stays
    opens = np.diff(anchors, prepend=-1) > 0
    arrivals[anchors[opens]] = heads[opens]
    onward[tails] = np.where(np.roll(opens, -1), nodes + anchors, np.roll(heads, -1))
    steps = np.concatenate([arrivals, onward])
    passing = np.flatnonzero(np.tile(~stays, 2))
    for _ in range(len(passing).bit_length()):
        steps[passing] = steps[steps[passing]]

    rerouted = steps[np.where(is_first, onward[owners], targets)]
    changed = stays[owners] & (rerouted != targets)
    owners, slots, rerouted = owners[changed], slots[changed], rerouted[changed]
    rows, repeats = np.nonzero(base_links[owners] == rerouted[:, None])
    base_links[owners[rows], repeats] = NO_LINK
    is_needed = (rerouted != owners) & stays.take(rerouted, mode="clip") & (rerouted < nodes)
    base_links[owners, slots] = np.where(is_needed, rerouted | PINNED, NO_LINK)
    return np.asarray(owners)


def _cycles(onward: Array, anchors: Array, heads: Array) -> tuple[Array, Array, Array]:
    """Follow each cycle to the node that pins its anchor. Any that a file's pins leave open are left out."""
    tails, following, seen = heads.copy(), np.arange(len(heads)), np.zeros(len(onward), bool)
    while len(following):
        reached = tails[following]
        following = following[(onward[reached] != anchors[following]) & ~seen[reached]]
        seen[reached] = True
        tails[following] = onward[tails[following]]
    closed = onward[tails] == anchors
    return anchors[closed], heads[closed], tails[closed]
