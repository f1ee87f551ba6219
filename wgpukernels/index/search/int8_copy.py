"""INT8_COPY: a prefilter over a kept int8 copy of a flat index's rows, which is a quarter as much to read."""

import threading
from functools import partial
from itertools import product

import numpy as np

from ...inputs.chunk import Chunk
from ...metrics.spec import MetricSpec
from ...neighbors.exact import ExactSearch
from ...neighbors.plan import ExactPass, unproven_share
from ...neighbors.prefilter import Prefilter
from ...runtime.errors import DeviceError, DeviceLostError, DeviceMemoryError
from ...runtime.limits import WORD, round_up, split
from ...runtime.memory.buffers import Buffer, Span
from ...runtime.memory.cache import DeviceCache
from ...runtime.memory.storage import upload_table
from ...runtime.submit.launcher import Batch
from ...selection.lists import Wanted
from ...tiles.packing import RIGHT, Packed
from ..storage.stored import StoredRows
from .plan import Pass
from .requests import Options
from .scans import Nearest, RecordedScan, Scans

# Where the bound is too loose for the data, the copy is still tried for one call in this many.
_CALLS_PER_RETRY = 64
_PACKED_WORDS = 1 << 23  # at a time


class _Panels:
    """The copy of one page. A stored row never changes, so each is packed only once."""

    def __init__(self, stored: StoredRows, page: int, prefilter: Prefilter) -> None:
        device = stored.storage.device
        self.prefilter, self._panel = prefilter, prefilter.tiling.tile.width
        self.rows, self._lock = 0, threading.Lock()
        budget, page_bytes = device.limits.memory_bytes, stored.storage.pages[page].allocation.size
        if budget and device.buffers.used_bytes + page_bytes // 4 > budget // 2:
            raise DeviceMemoryError(
                "the other half of the budget is for the index to grow, and for other calls"
            )
        self._row_words = prefilter.tiling.depth(stored.width), prefilter.tiling.formula.form.stats_words
        room = round_up(page_bytes // WORD // stored.stride, self._panel)
        values, stats = (device.buffers.take(room * words, tight=True) for words in self._row_words)
        self.packed = Packed(values, stats, None)

    def cover(self, batch: Batch, page: Chunk) -> None:
        with self._lock:
            missing = range(self.rows - self.rows % self._panel, page.rows)
            most = min(batch.device.limits.chunk_words, _PACKED_WORDS) // self._row_words[0]
            for part in split(missing, most, self._panel) if page.rows > self.rows else ():
                packed = self.prefilter.pack(batch, page.part(part), RIGHT)
                for source, target, words in zip(packed[:2], self.packed[:2], self._row_words, strict=True):
                    size = round_up(len(part), self._panel) * words
                    batch.copy(Span(source, 0, size), Span(target, part.start * words, size))
                batch.submit()
                self.rows = part.stop


class Int8Copy(Scans):
    """The copy is made by the first search that gains by it, and passes from each version to the next."""

    def __init__(
        self,
        metric: MetricSpec,
        stored: StoredRows,
        recorded: DeviceCache[RecordedScan],
        earlier: "Int8Copy | None",
    ) -> None:
        super().__init__(metric, stored, recorded)
        self._pages: dict[Buffer, DeviceCache[_Panels]] = {}
        self._unproven_share, self._calls = 0.0, 0
        if earlier:
            known = earlier._pages.copy()
            self._pages = {page: known[page] for page in stored.storage.pages if page in known}
            self._unproven_share, self._calls = earlier._unproven_share, earlier._calls
        self._lacks_room = False
        self._lock = threading.Lock()

    def is_ready(self, step: Pass, queries: int, options: Options) -> bool:
        self._calls += 1
        is_loose = self._unproven_share > self._stored.storage.device.tuning.trial_unproven_share
        return not (is_loose and self._calls % _CALLS_PER_RETRY) and bool(self._parts(_prefiltering(step)[1]))

    def _nearest(self, batch: Batch, step: Pass, queries: Chunk, options: Options) -> Nearest:
        (prefiltering, prefilter), eligible = _prefiltering(step), options.eligible
        if not (parts := self._parts(prefilter)):  # another thread has just found no room
            return super()._nearest(batch, step, queries, options)
        mask = None if eligible.everything else eligible.bits_on_device
        search = ExactSearch(batch, self._metric, self._stored)
        return search.run_packed(prefiltering, parts, queries, Wanted(options.k), mask), self._stored.ids

    def _working_words(self, options: Options) -> int:
        return self._stored.count // 8

    def _note(self, options: Options, queries: int, unproven: int) -> None:
        self._unproven_share = unproven_share(self._unproven_share, queries, unproven)

    def _parts(self, prefilter: Prefilter) -> list[tuple[range, Packed]]:
        """Give each page's rows with their copy, brought up to date, or nothing if there is no room."""
        stored, device, parts = self._stored, self._stored.storage.device, []
        for number, rows in enumerate(stored.page_rows()):
            if not (panels := self._panels(number, prefilter)):
                return []
            if panels.rows < len(rows):
                panels.cover(Batch(device), stored.page_chunk(number, len(rows)))
            parts.append((rows, panels.packed))
        return parts

    def _panels(self, number: int, prefilter: Prefilter) -> _Panels | None:
        storage, make = self._stored.storage, partial(_Panels, self._stored, number, prefilter)
        with self._lock:
            if self._lacks_room:
                return None
            page = storage.pages[number]
            try:
                cache = self._pages.get(page) or self._pages.setdefault(page, DeviceCache())
                return cache.get(storage.device, make, prefilter.tiling)
            except DeviceLostError:
                raise
            except DeviceError:
                self._lacks_room, self._pages = True, {}
                return None

    def warm_up(self, batch: Batch, step: Pass, blank: StoredRows, queries: list[Chunk]) -> None:
        prefiltering, prefilter = _prefiltering(step)
        parts = [(range(1), prefilter.pack(batch, blank.page_chunk(0, 1), RIGHT))]
        for some, mask in product(queries, (None, upload_table(batch.device, np.ones(1, np.uint32)))):
            ExactSearch(batch, self._metric, blank).run_packed(prefiltering, parts, some, Wanted(1), mask)
            batch.submit()


def _prefiltering(step: Pass) -> tuple[ExactPass, Prefilter]:
    assert step.prefiltering and step.prefiltering.prefilter
    return step.prefiltering, step.prefiltering.prefilter
