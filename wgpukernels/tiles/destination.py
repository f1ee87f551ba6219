"""Where the blocks of a matrix go: into a device array's pages, or through a scratch buffer to the host."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np

from ..runtime.array import DeviceArray, location
from ..runtime.host import Array, copy_in_parallel
from ..runtime.limits import WORD
from ..runtime.memory.buffers import Buffer
from ..runtime.memory.transfer import Downloads
from ..runtime.submit.launcher import Batch
from .layout import Block, Condensed, Dense, Layout, Placement, extent

# Records the kernel that writes a block's pairs into one buffer.
Writer = Callable[[Buffer, Placement], None]


class Destination(Protocol):
    block_items: int

    def write(self, block: Block, writer: Writer) -> None: ...

    def finish(self) -> None: ...


class DeviceDestination:
    def __init__(self, batch: Batch, layout: Layout, array: DeviceArray) -> None:
        self._batch = batch
        self._layout = layout
        self._storage, self._words = location(array)
        self._item_words = array.dtype.itemsize // WORD
        self.block_items = 1 << 62  # a block may span pages

    def write(self, block: Block, writer: Writer) -> None:
        places, size = extent(self._layout, block), self._item_words
        words = self._words[places.start * size : places.stop * size]
        for relative_start, span in self._storage.spans(words):
            window = places[relative_start // size : (relative_start + span.words) // size]
            writer(span.buffer, Placement.of(self._layout, block, window, span.offset))
        self._batch.submit()

    def finish(self) -> None:
        """Leave the last submissions running."""


class HostDestination:
    """`array` may have a last axis beyond the layout's, for the words of an item. They are read as `word`."""

    def __init__(
        self, batch: Batch, layout: Layout, array: Array, word: type[np.number[Any]], *, fresh: bool = False
    ) -> None:
        self._batch = batch
        self._layout = layout
        self._item_words = array.shape[-1] if array.ndim > len(layout.shape) else 1
        self._array = np.asarray(array) if array.ndim > len(layout.shape) else np.asarray(array)[..., None]
        self._word = word
        self._downloads = Downloads(batch, array.nbytes if fresh else 0)
        self.block_items = batch.device.limits.staging_words // self._item_words

    def write(self, block: Block, writer: Writer) -> None:
        # The scratch buffer holds the block alone, with no gaps.
        rows, columns = block
        packing: Layout
        if self._layout.condensed and columns.start <= rows[-1]:
            packing = Condensed(columns.stop - rows.start)
            local = Block(range(len(rows)), range(columns.start - rows.start, packing.points))
        else:
            packing = Dense(len(rows), len(columns))
            local = Block(range(len(rows)), range(len(columns)))
        window = extent(packing, local)
        scratch = self._batch.scratch(len(window) * self._item_words)
        writer(scratch.buffer, Placement.of(packing, local, window, 0))
        self._downloads.push(scratch, partial(self._scatter, block))

    def finish(self) -> None:
        self._downloads.finish()

    def _scatter(self, block: Block, words: Array) -> None:
        rows, columns = block
        items = words.view(self._word).reshape(-1, self._item_words)
        places = extent(self._layout, block)
        if not self._layout.condensed:
            target = self._array[rows.start : rows.stop, columns.start : columns.stop]
            copy_in_parallel(target, items.reshape(target.shape))
        elif len(places) == len(items):
            copy_in_parallel(self._array[places.start : places.stop], items)
        else:
            for row in range(rows.start, min(rows.stop, columns[-1])):
                run = extent(self._layout, Block(range(row, row + 1), columns))
                self._array[run.start : run.stop] = items[: len(run)]
                items = items[len(run) :]


def destination_for(
    batch: Batch, layout: Layout, out: Array | DeviceArray, *, fresh: bool = False
) -> Destination:
    """Give the destination of float32 distances. `out` may lack the axis of a single row.

    It is `fresh` if the call has just allocated it.
    """
    if isinstance(out, DeviceArray):
        return DeviceDestination(batch, layout, out)
    return HostDestination(
        batch, layout, out if out.ndim == len(layout.shape) else out[None], np.float32, fresh=fresh
    )
