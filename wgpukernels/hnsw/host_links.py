"""The copy of a graph's links on the host, which outlives the device."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..index.storage.slabs import kept
from ..runtime.host import Array, copy_in_parallel
from ..runtime.limits import Limits, ceil_div
from ..runtime.memory.buffers import Span
from ..runtime.memory.storage import upload_table
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import Batch
from ..selection.lists import Lists
from .graph import NO_LINK, Layers, upper_rows
from .links import Links

_HEADER_WORDS = 2
# What an addition's Python objects cost beside its arrays.
_CHANGE_BYTES = 512


class _Change(NamedTuple):
    earlier: "_Change | None"
    levels: Array  # of its new nodes
    lists: Array  # rows of wgsl/hnsw/changes.wgsl


@dataclass(frozen=True)
class HostLinks:
    """All the lists at one time, and a backlog of those that small additions have changed since."""

    _whole: Layers
    _latest: _Change | None = None
    _backlog_bytes: int = 0

    @classmethod
    def of(cls, limits: Limits, layers: Layers) -> "HostLinks":
        levels, base, upper, entry = layers
        return cls(Layers(kept(limits, levels), kept(limits, base), kept(limits, upper), entry))

    @classmethod
    def copying(cls, layers: Layers) -> "HostLinks":
        """Keep lists that lie in a file or belong to another library."""
        return cls(cls(layers._replace(levels=layers.levels.astype(np.int64))).layers())

    def changed(self, limits: Limits, levels: Array, words: Array) -> "HostLinks":
        """Add nodes of these levels, with the downloaded `words` of `record_changes`."""
        lists = words.reshape(-1, _HEADER_WORDS + self._whole.widths[0])
        change = _Change(self._latest, levels, lists[lists[:, 0] != NO_LINK])
        changed = HostLinks(self._whole, change, self._backlog_bytes + change.lists.nbytes + _CHANGE_BYTES)
        # Merging copies every list, so it waits until the backlog has paid for that.
        due = changed._backlog_bytes > self._whole.base_links.nbytes // 2
        return HostLinks.of(limits, changed.layers()) if due else changed

    def layers(self) -> Layers:
        """Give the lists as they are now, in new arrays. Small additions never move the entry."""
        changes, change, whole = list[_Change](), self._latest, self._whole
        while change:
            changes.append(change)
            change = change.earlier
        changes.reverse()
        levels = np.concatenate([whole.levels, *(change.levels for change in changes)])
        base, upper = _padded(whole.base_links, len(levels)), _padded(whole.upper_links, int(levels.sum()))
        if changes:
            lists = np.concatenate([change.lists for change in changes])
            for table, chosen in ((base, lists[:, 0] == 0), (upper, lists[:, 0] > 0)):
                latest_first = np.flatnonzero(chosen)[::-1]
                rows, places = np.unique(lists[latest_first, 1], return_index=True)
                table[rows] = lists[latest_first[places], _HEADER_WORDS : _HEADER_WORDS + table.shape[1]]
        return Layers(levels, base, upper, whole.entry)


def _padded(table: Array, rows: int) -> Array:
    padded = np.empty((rows, table.shape[1]), np.uint32)
    copy_in_parallel(padded[: len(table)], table)
    padded[len(table) :] = NO_LINK
    return padded


def most_changed_tasks(links: Links) -> int:
    """Give the most tasks whose changes come down in one piece. Each changes its list and its edges'."""
    task_words = (1 + links.base_width) * (_HEADER_WORDS + links.base_width)
    return links.base.device.limits.staging_words // task_words


def record_changes(batch: Batch, links: Links, levels: Array, edges: Lists | None, originals: Array) -> Span:
    """Collect the lists of the last nodes, which have these levels, of their edges and of `originals`."""
    nodes = np.arange(links.nodes - len(levels), links.nodes)
    owners, layers = upper_rows(levels)
    named = np.zeros((len(owners) + len(nodes) + len(originals), 2), np.uint32)
    named[:, 0], named[: len(layers), 1] = np.concatenate([nodes[owners], nodes, originals]), layers
    table, edge_count = upload_table(batch.device, named), edges.length if edges else 0
    count = edge_count + len(named)
    changes = batch.scratch(count * (_HEADER_WORDS + links.base_width))
    buffers, threads = {**links.buffers, "named": table, "changes": changes.buffer}, batch.tuning.link_threads
    batch.launch(
        kernel("hnsw/changes", links=links.layout, has_edges=bool(edges), threads=threads),
        {**buffers, "edges": edges.buffer} if edges else buffers,
        groups=ceil_div(changes.words, threads),
        params={"edges": edge_count, "lists": count, "node_room": links.node_room},
    )
    return changes
