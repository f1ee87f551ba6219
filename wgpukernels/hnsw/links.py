"""The nodes' link lists on the device: the host side of `wgsl/hnsw/lib/links.wgsl`.

    base   a list of `base_width` links for each node, over as many pages as that takes
    upper  one page. Its first `node_room` words give each node's first list in the rest, which holds a list
           of `upper_width` links for each node and upper layer.

Links are stored inverted, so that cleared memory holds none.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ..index.storage.vectors import USED_PER_SPARE
from ..runtime.device import Device
from ..runtime.host import Array
from ..runtime.limits import round_up, split
from ..runtime.memory.buffers import Span
from ..runtime.memory.storage import Absent, Pages, Storage
from ..runtime.memory.transfer import upload
from ..runtime.shaders.bindings import named_pages
from ..runtime.submit.launcher import Batch, Buffers
from .graph import Layers, tidy_links, upper_starts

_TIDIED_LINKS = 1 << 16


class LinkLayout(NamedTuple):
    pages: Pages
    base_width: int
    upper_width: int


def _tidied(lists: Array, rows: slice) -> Array:
    """Give lists as the device stores them. Few are tidied at a time, to keep temporary arrays small."""
    stored = lists[rows].copy()
    for part in split(range(len(stored)), _TIDIED_LINKS // lists.shape[1]):
        some = stored[part.start : part.stop]
        np.invert(tidy_links(some), out=some)
    return stored


def _tables(device: Device, nodes: int, base_width: int, upper_words: int) -> tuple[Storage, Storage]:
    """Allocate the base and upper tables. They survive dropped work, as `Growth` undoes a failed change."""
    base = Storage(device, nodes * base_width, base_width, of_index=True)
    return base, Storage(device, upper_words, 1, of_index=True)


@dataclass(frozen=True)
class Links:
    """A graph's link lists. Later versions may share the buffers, and then link to nodes past `nodes`."""

    base: Storage
    upper: Storage
    base_width: int
    upper_width: int
    node_room: int = 0
    nodes: int = 0
    upper_lists: int = 0
    entry: int = 0
    top_level: int = 0

    @classmethod
    def empty(cls, device: Device, base_width: int, upper_width: int) -> "Links":
        return cls(*_tables(device, 0, base_width, 0), base_width, upper_width)

    @classmethod
    def absent(cls, layers: Layers) -> "Links":
        """Stand for lists that only the host holds."""
        upper_words = len(layers.levels) + layers.upper_links.size
        return cls(Absent(None, layers.base_links.size), Absent(None, upper_words), *layers.widths)

    def released(self) -> "Links":
        """Give up the lists on the device, so that the host's copy is uploaded before the next use."""
        return replace(self, base=Absent(None, self.base.words), upper=Absent(None, self.upper.words))

    @classmethod
    def of(cls, device: Device, layers: Layers, *, tidy: bool = True) -> "Links":
        batch, stored = Batch(device), _tidied if tidy else lambda lists, rows: ~lists[rows]
        links = cls.empty(device, *layers.widths).extended(layers.levels, in_place=False)
        links.base.fill(partial(stored, layers.base_links), links.nodes, links.base_width)
        lists = layers.upper_links
        target = links._upper_span(range(len(lists)))
        upload(batch, partial(stored, lists), range(len(lists)), links.upper_width, target)
        batch.finish()
        return replace(links, entry=layers.entry, top_level=int(layers.levels.max(initial=0)))

    @cached_property
    def layout(self) -> LinkLayout:
        return LinkLayout(Pages.of(self.base, self.base_width), self.base_width, self.upper_width)

    @cached_property
    def buffers(self) -> Buffers:
        return {**named_pages("base", self.base.pages), "upper": self.upper.pages[0]}

    @property
    def nbytes(self) -> int:
        return self.base.nbytes + self.upper.nbytes

    @property
    def is_editable(self) -> bool:
        """Whether the lists are wide enough to link new nodes. Only an imported graph's may be too narrow."""
        return 2 <= self.upper_width <= self.base_width >= 4

    def check_editable(self) -> None:
        if not self.is_editable:
            raise ValueError(
                f"linking rows needs M of at least 2, with 4 or more base links and no fewer than M; "
                f"this index has M={self.upper_width} and {self.base_width}"
            )

    def _upper_span(self, lists: range) -> Span:
        offset = self.node_room + lists.start * self.upper_width
        return Span(self.upper.pages[0], offset, len(lists) * self.upper_width)

    def extended(self, levels: Array, *, in_place: bool) -> "Links":
        """Add empty lists for nodes of these levels: here if there is room and `in_place`, or to a copy."""
        batch = Batch(self.base.device)
        nodes, lists = self.nodes + len(levels), self.upper_lists + int(levels.sum())
        has_room = nodes <= self.node_room and self._upper_words(self.node_room, lists) <= self.upper.words
        links = self if in_place and has_room else self._copy(batch, nodes, lists, spare=in_place)
        starts = (self.upper_lists + upper_starts(levels)).astype(np.uint32)
        upload(batch, starts.__getitem__, range(len(starts)), 1, Span(links.upper.pages[0], self.nodes, 0))
        for _, span in links.base.spans(range(self.nodes * self.base_width, nodes * self.base_width)):
            batch.clear(span)
        if lists > self.upper_lists:
            batch.clear(links._upper_span(range(self.upper_lists, lists)))
        batch.submit()
        return replace(links, nodes=nodes, upper_lists=lists)

    def _upper_words(self, nodes: int, lists: int) -> int:
        return nodes + lists * self.upper_width

    def _copy(self, batch: Batch, nodes: int, lists: int, *, spare: bool) -> "Links":
        """Copy the lists to larger tables. `spare` room for later additions takes no further binding."""
        device = batch.device
        page_words, needed = device.limits.page_words, self._upper_words(nodes, lists)
        if needed > page_words:
            raise ValueError(
                f"the upper layers of {nodes:,} nodes need {needed:,} words, and a binding of "
                f"{device.info.name} holds those of about {nodes * page_words // needed:,}"
            )
        further = self._upper_words(self.nodes, self.upper_lists) // USED_PER_SPARE if spare else 0
        words = min(needed + further, page_words)
        room = min(nodes * words // max(needed, 1), round_up(nodes, self.layout.pages.rows))
        base, upper = _tables(device, room, self.base_width, words)
        copy = replace(self, base=base, upper=upper, node_room=room)
        for relative_start, span in self.base.spans(range(self.nodes * self.base_width)):
            base.copy_from(batch, span, relative_start)
        upper.copy_from(batch, Span(self.upper.pages[0], 0, self.nodes), 0)
        upper.copy_from(batch, self._upper_span(range(self.upper_lists)), room)
        return copy

    def download(self) -> Layers:
        starts = np.empty(self.nodes, np.uint32)
        base = np.empty((self.nodes, self.base_width), np.uint32)
        upper = np.empty((self.upper_lists, self.upper_width), np.uint32)
        self.upper.read(0, starts)
        self.base.read(0, base.reshape(-1), fresh=True)
        self.upper.read(self.node_room, upper.reshape(-1))
        levels = np.diff(starts.astype(np.int64), append=self.upper_lists)
        return Layers(levels, np.invert(base, out=base), np.invert(upper, out=upper), self.entry)
