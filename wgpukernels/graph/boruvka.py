"""Joining an array's rows by Borůvka's algorithm: the host side of `wgsl/graph/boruvka.wgsl`.

Most edges come from a short list of each row's nearest others. A row whose list cannot prove that it has no
lighter edge than its component has found is searched for across components.
"""

import math
from collections.abc import Callable

import numpy as np

from ..neighbors.across import Vertices
from ..neighbors.self_search import Found, SelfSearch, place_lists
from ..runtime.host import Array
from ..runtime.limits import WORD, split
from ..runtime.memory.transfer import download, download_into, upload_numbers
from ..runtime.submit.launcher import Buffers
from ..selection.keys import NONE
from ..selection.lists import ENTRY_WORDS, Lists

_LONGEST_LIST = 48
_LISTS_SHARE = 1 / 4  # of a memory budget
_HOPS = 64
# One in this many unproven rows is searched for first. Their hits limit how far the others' walks must go.
_ROWS_PER_SCOUT = 64
_SAMPLED_ROWS = 1024


class Boruvka:
    """The forest of a search's rows. `keep` must first be given the lists of all of them.

    A list has up to `wanted_length` entries. Only the budget can shorten it, and not the memory that happens
    to be free, since a distance's last bit can depend on which of its rows lists it.
    """

    def __init__(self, search: SelfSearch, wanted_length: int) -> None:
        self._search, self._batch, self._rows = search, search.batch, range(search.count)
        self._vertices = Vertices(search.batch, search.count, search.ceiling)
        budget = search.batch.device.limits.memory_bytes or math.inf
        affordable = _LISTS_SHARE * budget / (ENTRY_WORDS * WORD * max(search.count, 1))
        self.list_length = max(int(min(wanted_length, _LONGEST_LIST, affordable)), 1)
        self.kept: list[tuple[range, Lists]] = []

    def keep(self, found: Found) -> None:
        """Keep the start of the lists of some consecutive rows."""
        if not found.first_rank:
            lists = found.lists
            if lists.length > self.list_length:
                lists = Lists.empty(self._batch, lists.lists, self.list_length)
                place_lists(self._batch, found.lists, lists)
            self.kept.append((range(found.rows[0], found.rows[-1] + 1), lists))

    def run(self, cores: Array, advance: Callable[[float], object], *, takes_any: bool = False) -> None:
        """Join components until no edge is left. `cores` has the key of each row's core distance.

        If it `takes_any` edge, the components are the same, but their trees are not minimal. It then searches
        only when the lists have no edge left. `advance` is told of the share of the work done.
        """
        for part in split(self._rows, self._batch.device.limits.chunk_words):
            self._step("start", part, {"cores": upload_numbers(self._batch, cores[part.start : part.stop])})
        components, searches = len(self._rows), not takes_any
        while components > 1:
            for rows, lists in self.kept:
                buffers = {"lists": lists.buffer}
                self._step("read_list", rows, buffers, lists.length, length=lists.length, takes_any=takes_any)
            unproven, waiting = self._unproven() if searches else (np.empty(0, np.int64), NONE)
            for some in (unproven[::_ROWS_PER_SCOUT], np.delete(unproven, slice(0, None, _ROWS_PER_SCOUT))):
                self._search.nearest(some, 1, self._take_hits, self._vertices)
            joins = self._join(components, waiting)
            if searches and not joins and not len(unproven):
                break
            # Rounds take about equal times, and each divides the number of components.
            advance(math.log(components / (components - joins), len(self._rows)))
            components, searches = components - joins, not takes_any or not joins
        self._step("find_first_rows")

    def first_rows(self) -> Array:
        """Give the first row of each row's component."""
        return self._read("write_first_rows", 1)[:, 0]

    def edges(self) -> Array:
        """Give a key, a lower end and a higher end for each row, which are the forest's edges.

        A component has one row more than edges. That row has NONE, NONE and the component's first row.
        """
        return self._read("write_edges", 3)

    def _unproven(self) -> tuple[Array, int]:
        """Give the rows to search for, and a component whose rows are left out.

        That is the one with the most. It can wait for a round, since the others' edges will reach it.
        """
        components = self._read("find_unproven", 1)[:, 0]
        rows = np.flatnonzero(components != NONE)
        if not len(rows):
            return rows, NONE
        sampled, counts = np.unique(components[rows[:: len(rows) // _SAMPLED_ROWS + 1]], return_counts=True)
        waiting = int(sampled[counts.argmax()])
        return rows[components[rows] != waiting], waiting

    def _take_hits(self, found: Found) -> None:
        buffers = {"searched": upload_numbers(self._batch, found.rows), "hits": found.lists.buffer}
        self._step("take_hit", range(len(found.rows)), buffers)

    def _join(self, components: int, waiting: int) -> int:
        """Join each component along its lightest edge, and give how many fewer there then are."""
        self._step("choose_low")
        self._step("choose_high")
        self._batch.clear(joins := self._batch.scratch(1))
        self._step("hook", buffers={"joins": joins.buffer}, waiting=waiting)
        for _ in range(math.ceil(math.log(components, _HOPS))):
            self._step("climb", hops=_HOPS)
        self._step("relabel")
        return int(download(self._batch, joins)[0])

    def _read(self, step: str, width: int) -> Array:
        table = np.empty((len(self._rows), width), np.uint32)
        for part in split(self._rows, self._batch.device.limits.staging_words // width):
            output = self._batch.scratch(len(part) * width)
            self._step(step, part, {"output": output.buffer})
            download_into(self._batch, output, table[part.start : part.stop])
        return table

    def _step(
        self,
        step: str,
        rows: range | None = None,
        buffers: Buffers | None = None,
        reads: int = 4,
        **params: int,
    ) -> None:
        self._vertices.launch("graph/boruvka", step, rows or self._rows, buffers or {}, params, reads)
