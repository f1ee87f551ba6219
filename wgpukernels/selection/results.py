"""From sorted lists to the caller's arrays: the host side of `wgsl/selection/*results.wgsl`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..inputs.arrays import AnyArray, empty_result
from ..runtime.array import DeviceArray, location
from ..runtime.host import Array
from ..runtime.limits import WORD, Limits, ceil_div
from ..runtime.memory.buffers import Buffer, Span
from ..runtime.memory.storage import Storage, upload_table
from ..runtime.memory.transfer import download, download_into
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import Batch
from .keys import wide_key_params
from .lists import Lists

# A list's status: flags, and below them its number of entries.
UNPROVEN = 1 << 30  # a row that a prefilter left out may belong in it
NOT_FINITE = 1 << 31

_WIDE_HIT_WORDS = 4


def most_lists(limits: Limits, k: int) -> int:
    """Give how many lists of `k` hits one `ResultBuffer` should hold."""
    return max(limits.staging_words // (3 * k + 1), 1)


def most_wide_lists(limits: Limits, k: int) -> int:
    """The same, for one call of `Results.receive_wide`."""
    return max(limits.staging_words // (_WIDE_HIT_WORDS * k), 1)


class ResultBuffer(NamedTuple):
    """Results that are downloaded together: `hits` ids, then as many values, then a status for each list."""

    buffer: Buffer
    hits: int

    @classmethod
    def empty(cls, batch: Batch, hits: int, lists: int) -> "ResultBuffer":
        return cls(batch.scratch(3 * hits + lists).buffer, hits)

    def span(self, lists: int) -> Span:
        return Span(self.buffer, 0, 3 * self.hits + lists)

    def statuses(self, lists: int) -> Span:
        return Span(self.buffer, 3 * self.hits, lists)

    def fill(
        self,
        batch: Batch,
        lists: Lists,
        k: int,
        *,
        places: Array | None = None,
        padded: bool = True,
        ids: Storage | None = None,
        flip: int = 0,
    ) -> None:
        """Write `k` hits of each list, from its entry in `places` if given: -1 there leaves the list out.

        With `ids`, an entry's index is looked up there.
        """
        buffers, threads = {"entries": lists.buffer, "results": self.buffer}, batch.tuning.elementwise_threads
        if places is not None:
            buffers["places"] = upload_table(batch.device, places.astype(np.uint32))
        batch.clear(self.statuses(lists.lists))
        page_ids = ids.page_words // 2 if ids else 0
        for number in range(len(ids.pages) if ids else 1):
            batch.launch(
                kernel("selection/results", placed=places is not None, has_ids=bool(ids), threads=threads),
                {**buffers, "ids": ids.pages[number]} if ids else buffers,
                groups=ceil_div(lists.lists * k, threads),
                params={
                    "lists": lists.lists,
                    "length": lists.length,
                    "k": k,
                    "hits": self.hits,
                    "padded": int(padded),
                    "first_id": number * page_ids,
                    "id_count": page_ids,
                    "flip": flip,
                },
            )


def statuses_of(batch: Batch, lists: Lists, k: int) -> Array:
    """Submit, and give the status of the first `k` entries of each list."""
    buffer = ResultBuffer.empty(batch, 0, lists.lists)
    buffer.fill(batch, lists, k)
    return download(batch, buffer.statuses(lists.lists))


class Results:
    """A call's values and int64 ids, on the device or on the host. Only `receive_wide` takes a `dtype`."""

    def __init__(
        self,
        batch: Batch,
        shape: tuple[int, ...],
        *,
        resident: bool,
        advice: str,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self._batch = batch
        device = batch.device if resident else None
        self.ids: AnyArray = empty_result(device, shape, np.int64, advice)
        self.values: AnyArray = empty_result(device, shape, dtype, advice)

    def receive(self, source: ResultBuffer, first: int, lists: int = 0) -> Array:
        """Submit, put a buffer's hits in place from hit `first` on, and give its first `lists` statuses."""
        batch, hits = self._batch, source.hits
        statuses = np.empty(lists, np.uint32)
        if isinstance(self.values, DeviceArray) and isinstance(self.ids, DeviceArray):
            location(self.ids)[0].copy_from(batch, Span(source.buffer, 0, 2 * hits), 2 * first)
            location(self.values)[0].copy_from(batch, Span(source.buffer, 2 * hits, hits), first)
            if lists:
                return download(batch, source.statuses(lists))
            batch.submit()
        elif hits or lists:
            targets = [np.ravel(array)[first : first + hits] for array in (self.ids, self.values)]
            download_into(batch, source.span(lists), *targets, statuses)
        return statuses

    def receive_wide(self, lists: Lists, flip: int, first: int) -> None:
        """Submit, and put full lists with wide keys in place from hit `first` on, which is on the host."""
        batch, hits, dtype = self._batch, lists.lists * lists.length, self.values.dtype
        output, threads = batch.scratch(hits * (2 + dtype.itemsize // WORD)), batch.tuning.elementwise_threads
        batch.launch(
            kernel("selection/wide_results", threads=threads),
            {"entries": lists.buffer, "results": output.buffer},
            groups=ceil_div(hits, threads),
            params={"hits": hits, "flip": flip, **wide_key_params(dtype)},
        )
        download_into(
            batch, output, *(np.ravel(array)[first : first + hits] for array in (self.ids, self.values))
        )
