"""A flat index's rows as the int8 prefilter reads them, kept so that a few queries read a quarter as much."""

import threading

from ...inputs.chunk import Chunk
from ...metrics.spec import MetricSpec
from ...neighbors.exact import ExactSearch
from ...neighbors.int8_prefilter import int8_prefilter
from ...neighbors.plan import Pass, int8_ranked, unproven_share
from ...neighbors.prefilter import Prefilter
from ...runtime.errors import DeviceError, DeviceLostError
from ...runtime.limits import WORD, round_up, split
from ...runtime.memory.buffers import Buffer, Span
from ...runtime.submit.launcher import Batch
from ...selection.lists import Lists, Wanted
from ...tiles.packing import RIGHT, Packed
from ..storage.stored import StoredRows
from .eligible import Eligible
from .trees import Shortcut

# Where the bound is too loose for the data, the copy is still tried for one call in this many.
_CALLS_PER_RETRY = 64
_PACKED_WORDS = 1 << 23  # at a time


class _Panels:
    """Of one page of rows, whose first rows never change. Later ones are packed as searches meet them."""

    def __init__(self, stored: StoredRows, page: int, prefilter: Prefilter) -> None:
        device, self.prefilter = stored.storage.device, prefilter
        self.epoch, self.rows, self._lock = device.epoch, 0, threading.Lock()
        self._row_words = prefilter.tiling.depth(stored.width), prefilter.tiling.formula.form.stats_words
        room = round_up(stored.storage.pages[page].allocation.size // WORD // stored.stride, self._panel)
        values, stats = (device.buffers.take(room * words, tight=True) for words in self._row_words)
        self.packed = Packed(values, stats, None)

    @property
    def _panel(self) -> int:
        return self.prefilter.tiling.tile.width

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


class Int8Copy:
    """It is made by the first search that gains by it. Results have the same bits without it."""

    def __init__(self, earlier: "Int8Copy | None", stored: StoredRows) -> None:
        self._stored = stored
        known = earlier._pages.copy() if earlier else {}
        self._pages: dict[Buffer, _Panels] = {
            page: known[page] for page in stored.storage.pages if page in known
        }
        self._unproven_share: float = earlier._unproven_share if earlier else 0.0
        self._calls: int = earlier._calls if earlier else 0
        self._lacks_room = False
        self._lock = threading.Lock()

    def note(self, queries: int, unproven: int) -> None:
        self._unproven_share = unproven_share(self._unproven_share, queries, unproven)

    def plan(self, metric: MetricSpec, k: int, eligible: Eligible) -> Shortcut | None:
        """Give the pass for a search, with the copy brought up to date, unless a scan is faster."""
        stored, tuning = self._stored, self._stored.storage.device.tuning
        large = stored.count * stored.dim >= tuning.int8_copy_values and stored.dim >= tuning.int8_dim
        saves = (
            stored.codec.encoding.bits * eligible.total > 8 * stored.count
            and stored.codec.encoding.bits >= 32
        )
        if not (large and saves) or self._lacks_room:
            return None
        self._calls += 1
        if self._unproven_share > tuning.trial_unproven_share and self._calls % _CALLS_PER_RETRY:
            return None
        prefilter = int8_prefilter(tuning, metric, stored.dim)
        if not prefilter or prefilter.ranked_for(2 * k) > tuning.most_selected:
            return None
        step = Pass(prefilter, int8_ranked(prefilter, k, stored.dim, tuning.most_selected))
        if not (parts := self._parts(prefilter)):
            return None

        def run(batch: Batch, queries: Chunk) -> Lists:
            mask = None if eligible.everything else eligible.bits_on_device
            return ExactSearch(batch, metric, eligible.stored).run_packed(
                step, parts, queries, Wanted(k), mask
            )

        return Shortcut("int8 copy", run, eligible.stored.ids, stored.count // 8, self.note)

    def _parts(self, prefilter: Prefilter) -> list[tuple[range, Packed]]:
        stored, parts = self._stored, []
        for number, rows in enumerate(stored.page_rows()):
            if not (panels := self._panels(number, prefilter)):
                return []
            if panels.rows < len(rows):
                panels.cover(Batch(stored.storage.device), stored.page_chunk(number, len(rows)))
            parts.append((rows, panels.packed))
        return parts

    def _panels(self, number: int, prefilter: Prefilter) -> _Panels | None:
        device, page = self._stored.storage.device, self._stored.storage.pages[number]
        with self._lock:
            panels = self._pages.get(page)
            if panels and panels.epoch == device.epoch and panels.prefilter == prefilter:
                return panels
            budget = device.limits.memory_bytes
            try:
                # The rest of a budget is for the index to grow, and for other calls.
                if not budget or device.buffers.used_bytes + page.allocation.size // 4 <= budget // 2:
                    self._pages[page] = panels = _Panels(self._stored, number, prefilter)
                    return panels
            except DeviceLostError:
                raise
            except DeviceError:
                pass
            self._lacks_room, self._pages = True, {}
            return None
