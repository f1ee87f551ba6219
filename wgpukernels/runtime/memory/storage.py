"""Device memory of any size, as pages that each fit one binding."""

import copy
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ..device import Device, current_device
from ..errors import DeviceMemoryError
from ..host import Array, copy_in_parallel
from ..limits import WORD, describe_budget, format_bytes, split
from ..submit.launcher import Batch
from .buffers import Buffer, Span
from .transfer import Downloads, RowReader, upload

# No card holds this much, so a larger request is refused at once and not after filling the card.
_LARGEST_BYTES = 1 << 39


class Storage:
    """Device memory of any size, addressed as one run of words and kept in buffers called pages.

    A page holds whole rows, unless one row is larger than a page.
    """

    def __init__(
        self,
        device: Device,
        words: int,
        row_words: int,
        *,
        uploaded: bool = False,
        of_index: bool = False,
        grows: bool = False,
    ) -> None:
        """Allocate the pages.

        With `uploaded`, they are made for the host to write, and their first use must be `fill`.

        With `of_index`, they stay usable even if the device drops a write to them. So whoever writes must
        wait for the write, and publish nothing if it fails.

        With `grows`, they are small enough for the memory budget to hold the last one twice.
        """
        check_size(device, words)
        pool = device.buffers
        self._take: Callable[[int], Buffer] = (
            pool.take_for_upload if uploaded else partial(pool.take, tight=of_index)
        )
        self._tracked = not of_index
        page = max(device.limits.growing_page_words, row_words) if grows else device.limits.page_words
        self.device = device
        self.words = words
        self.page_words = page - page % row_words if 0 < row_words <= page else page
        self.pages = self._take_pages(0, words)

    @classmethod
    def of(cls, device: Device, table: Array) -> "Storage":
        """Upload the bytes of an array. A page holds whole items."""
        words = np.ascontiguousarray(table).reshape(-1).view(np.uint32)
        storage = cls(device, len(words), max(table.itemsize // WORD, 1), uploaded=True)
        storage.fill(words.__getitem__, len(words), 1)
        return storage

    @property
    def nbytes(self) -> int:
        return sum(page.allocation.size for page in self.pages)

    @property
    def is_intact(self) -> bool:
        """Whether the words are on a working device, and so need no new upload."""
        return not self.device.lost

    def grown(self, batch: Batch, words: int, used: int) -> "Storage":
        """Give a storage of `words` that starts with the `used` words of this one. Full pages are shared."""
        check_size(self.device, words)
        grown, shared = copy.copy(self), self.words // self.page_words
        grown.words = words
        grown.pages = self.pages[:shared] + self._take_pages(shared * self.page_words, words)
        for _, span in self.spans(range(shared * self.page_words, used)):
            grown.copy_from(batch, span, shared * self.page_words)
        return grown

    def _take_pages(self, first: int, words: int) -> list[Buffer]:
        starts = range(first, max(words, 1), self.page_words)
        pages = [self._take(min(self.page_words, words - start)) for start in starts]
        for page in pages:
            page.is_tracked = self._tracked
        return pages

    def spans(self, words: range) -> Iterator[tuple[int, Span]]:
        """Cut `words` at the page boundaries. Each span comes with its start, counted from the first word."""
        position = words.start
        while position < words.stop:
            page, offset = divmod(position, self.page_words)
            count = min(self.page_words - offset, words.stop - position)
            yield position - words.start, Span(self.pages[page], offset, count)
            position += count

    def pages_within(self, words: range) -> list[Buffer]:
        """Give the pages that hold nothing but some of these words."""
        return [
            span.buffer
            for start, span in self.spans(words)
            if not span.offset and span.words == min(self.page_words, self.words - words.start - start)
        ]

    def window(self, batch: Batch, words: range) -> Span:
        """Give at most a page of words for reading, as one span: a copy if they cross a boundary."""
        page, offset = divmod(words.start, self.page_words)
        if 0 < len(words) <= self.page_words - offset:
            return Span(self.pages[page], offset, len(words))
        joined = batch.scratch(len(words))
        for relative_start, span in self.spans(words):
            batch.copy(span, joined._replace(offset=relative_start))
        return joined

    def copy_from(self, batch: Batch, source: Span, start: int) -> None:
        for relative_start, span in self.spans(range(start, start + source.words)):
            batch.copy(Span(source.buffer, source.offset + relative_start, span.words), span)

    def copy_words(self, batch: Batch, source: "Storage", words: range, start: int) -> None:
        """Copy any number of words from another storage, and submit."""
        for relative_start, span in source.spans(words):
            self.copy_from(batch, span, start + relative_start)
            batch.submit()

    def fill(self, read: RowReader, rows: int, row_words: int) -> None:
        """Upload the first `rows` rows, none of which may cross a page boundary."""
        batch = Batch(self.device)
        for relative_start, span in self.spans(range(rows * row_words)):
            page_rows = range(relative_start // row_words, (relative_start + span.words) // row_words)
            upload(batch, read, page_rows, row_words, span)
            batch.submit()

    def read(self, start: int, target: Array, *, fresh: bool = False) -> None:
        """Download the words from `start` into a flat uint32 array."""
        downloads = Downloads(Batch(self.device), target.nbytes if fresh else 0)
        for piece in split(range(len(target)), self.device.limits.staging_words):
            for relative_start, span in self.spans(range(start + piece.start, start + piece.stop)):
                part = target[piece.start + relative_start :][: span.words]
                downloads.push(span, partial(copy_in_parallel, part))
        downloads.finish()


class Absent(Storage):
    """A placeholder for storage whose words are only on the host so far. Making one touches no GPU.

    With no `device`, it takes the one that is current when its `device` is first read.
    """

    def __init__(self, device: Device | None, words: int) -> None:
        self._device, self.words, self.pages = device, words, []

    @cached_property
    def device(self) -> Device:  # type: ignore[override]
        return self._device or current_device()

    @property
    def nbytes(self) -> int:
        return self.words * WORD

    @property
    def is_intact(self) -> bool:
        return False


class Pages(NamedTuple):
    """A table with a row for each node, as `wgsl/lib/pages.wgsl` binds it."""

    total: int
    rows: int  # in each

    @classmethod
    def of(cls, storage: Storage, row_words: int) -> "Pages":
        return cls(len(storage.pages), storage.page_words // row_words)


def check_size(device: Device, words: int) -> None:
    size, budget = words * WORD, device.limits.memory_bytes
    if size > (budget or _LARGEST_BYTES):
        reason = f", {describe_budget(budget)}" if budget else ""
        raise DeviceMemoryError(f"{format_bytes(size)} is more than {device.info.name} can hold{reason}")


def upload_table(device: Device, table: Array) -> Buffer:
    """Copy the bytes of an array that fits one page to a buffer of their own."""
    (page,) = Storage.of(device, table).pages
    return page
