"""Some of an index's rows, for exact search: the host side of `wgsl/index/pick_rows.wgsl`."""

from itertools import pairwise

import numpy as np

from ...inputs.chunk import Chunk
from ...inputs.rows import Partition
from ...runtime.host import Array
from ...runtime.limits import Limits, ceil_div, split
from ...runtime.memory.buffers import Span
from ...runtime.memory.storage import Storage, upload_table
from ...runtime.shaders.templates import kernel
from ...runtime.submit.launcher import Batch
from ..ids import bitsets
from ..storage.stored import StoredRows


class PickedRows:
    """A `RowSource` of the rows in a bitset. The device lists them, so the host reads only the bits.

    Their `ids` are their numbers if the stored rows have none.
    """

    def __init__(self, stored: StoredRows, bits: Array) -> None:
        self._stored, self.dim = stored, stored.dim
        batch = Batch(stored.storage.device)
        pages = [_within(bits, page) for page in stored.page_rows()]
        self._bounds = [0, *np.cumsum([bitsets.counts(page).sum() for page in pages], dtype=int).tolist()]
        self.count = self._bounds[-1]
        self.ids = Storage(batch.device, 2 * self.count, 2)
        self._picks = [batch.scratch(stop - start) for start, stop in pairwise(self._bounds)]
        for page, picks, first in zip(stored.page_rows(), self._picks, self._bounds, strict=False):
            done = 0
            for window in split(page, batch.device.limits.chunk_words // 2):
                ids = self._pick(batch, _within(bits, window), window, page, picks._replace(offset=done))
                self.ids.copy_from(batch, ids, 2 * (first + done))
                done += ids.words // 2
        batch.submit()

    def _pick(self, batch: Batch, bits: Array, window: range, page: range, picks: Span) -> Span:
        """List the rows of a window by their places in its page, and give their ids."""
        counts, threads = bitsets.counts(bits), batch.tuning.elementwise_threads
        ends = np.cumsum(counts, dtype=np.uint32)
        picked_ids, first_row = batch.scratch(2 * int(ends[-1])), window.start // 32 * 32
        ids = self._stored.ids and self._stored.ids.window(batch, range(2 * window.start, 2 * window.stop))
        batch.launch(
            kernel("index/pick_rows", has_ids=bool(ids), threads=threads),
            {
                "table": upload_table(batch.device, np.concatenate([bits, ends - counts])),
                "picks": picks.buffer,
                "picked_ids": picked_ids.buffer,
                **({"ids": ids.buffer} if ids else {}),
            },
            groups=ceil_div(32 * len(bits), threads),
            params={
                "words": len(bits),
                "first_row": first_row,
                "page_row": page.start,
                "first_pick": picks.offset,
                "id_offset": ids.offset // 2 - window.start if ids else 0,
            },
        )
        return picked_ids

    def partition(self, limits: Limits) -> Partition:
        return Partition(self._stored.width, self._bounds, self.count, True)

    def stage(self, batch: Batch, rows: range) -> Chunk:
        page = int(np.searchsorted(self._bounds, rows.start, side="right")) - 1
        picks = Span(self._picks[page].buffer, rows.start - self._bounds[page], len(rows))
        return self._stored.page_chunk(page, len(rows), picks)


def _within(bits: Array, rows: range) -> Array:
    """Give the words that hold these rows, without any other row."""
    words = bits[rows.start // 32 : ceil_div(rows.stop, 32)].copy()
    words[0] &= 0xFFFFFFFF << rows.start % 32 & 0xFFFFFFFF
    words[-1] &= 0xFFFFFFFF >> -rows.stop % 32
    return words
