"""A copy of an index's rows on the host: one that outlives the device, or a finer one."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise

import numpy as np

from ...inputs.chunk import Chunk
from ...inputs.rows import Partition
from ...runtime.errors import DeviceLostError
from ...runtime.host import Array, in_background, in_parallel
from ...runtime.limits import MIB, Limits, split
from ...runtime.memory.buffers import Span
from ...runtime.memory.transfer import Downloads
from ...runtime.submit.launcher import Batch
from ..codecs.table import Codec
from .slabs import HOST_COPY, RECOVERY, Block, FileBlock, MemoryBlock, Purpose, SavedArray, SavedBlock

_SPARE_SHARE = 4
# Bounds the temporary arrays of a conversion, and is too little to start a thread for.
_PIECE_BYTES = 4 * MIB


def lost_for_good() -> DeviceLostError:
    return DeviceLostError(f"so was this index, since {HOST_COPY}=0 turned off its copy in host memory")


@dataclass
class HostRows:
    """A `RowSource` of encoded vectors, in blocks that never move.

    Versions share the spare room in the last block: extend only the latest one.
    """

    dim: int
    codec: Codec
    purpose: Purpose = RECOVERY
    count: int = 0
    _blocks: tuple[Block, ...] = ()
    _starts: tuple[int, ...] = (0,)  # of each block, and the end of the last
    # Background threads were told to fill the spare room. If their call failed they may still be writing,
    # so the next extension of this version must not use it.
    _room_given: bool = field(default=False, init=False)

    ids = None

    def emptied(self) -> "HostRows":
        return HostRows(self.dim, self.codec, self.purpose)

    def holding(self, encoded: Array, limits: Limits | None) -> "HostRows":
        """Give a copy of these rows alone, or the rows themselves if they lie in an index file."""
        count = len(encoded)
        if count and isinstance(encoded, SavedArray) and encoded.file:
            block = SavedBlock(np.asarray(encoded), encoded.file)
            return replace(self, count=count, _blocks=(block,), _starts=(0, count))
        copy = self.emptied().extended(count, limits)
        in_parallel(partial(copy._write, 0, encoded.__getitem__), count, encoded.nbytes)
        return copy

    def filled_from(self, runs: Iterable[tuple[slice, Array]], count: int, limits: Limits) -> "HostRows":
        """Give a copy that holds only these runs of encoded rows, which have `count` in all."""
        copy = self.emptied().extended(count, limits)
        for places, encoded in runs:
            copy._write(places.start, encoded.__getitem__, slice(0, len(encoded)))
        return copy

    def placed_for(self, limits: Limits) -> "HostRows":
        """Move rows that were loaded before there was a device to a file, if they belong in one."""
        size = sum(block.rows.nbytes for block in self._blocks if isinstance(block, MemoryBlock))
        if len(self._blocks) == 1 and self.purpose.belongs_in_file(limits, size):
            return self.holding(self._blocks[0].rows[: self.count], limits)
        return self

    def extended(self, rows: int, limits: Limits | None) -> "HostRows":
        """Add rows for `filling` to write. Blocks grow with the count, so there are few."""
        count, blocks, starts = self.count + rows, self._blocks, self._starts
        for block, stop in zip(blocks, starts[1:], strict=True):
            if stop <= self.count:
                block.close()
        if self._room_given:
            starts = (*[start for start in starts if start < self.count], self.count)
            blocks = blocks[: len(starts) - 1]
        self._room_given |= 4 * self.dim * rows > _PIECE_BYTES // 2
        if (missing := count - starts[-1]) <= 0:
            return replace(self, count=count, _blocks=blocks, _starts=starts)
        encoded = self.codec.empty(self.dim)
        width, dtype = encoded.shape[1], encoded.dtype
        if not self.purpose.belongs_in_file(limits, count * width * dtype.itemsize):
            block = MemoryBlock((max(missing, self.count // _SPARE_SHARE), width), dtype, self.purpose)
        elif blocks and not isinstance(blocks[0], MemoryBlock):  # a file's spare room takes no space
            block = FileBlock((max(missing, self.count), width), dtype, self.purpose)
        else:
            block, blocks, starts = FileBlock((count + self.count, width), dtype, self.purpose), (), (0,)
            for old, held, start in self._runs(range(self.count)):
                block.write(start, old.rows[held.start : held.stop])
        starts = (*starts, starts[-1] + len(block.rows))
        return replace(self, count=count, _blocks=(*blocks, block), _starts=starts)

    def _runs(self, rows: range) -> Iterator[tuple[Block, range, int]]:
        """Cut `rows` at the blocks' ends. Each run has its place in its block, and its start in `rows`."""
        for block, (start, stop) in zip(self._blocks, pairwise(self._starts), strict=True):
            if run := range(max(start, rows.start), min(stop, rows.stop)):
                yield block, range(run.start - start, run.stop - start), run.start - rows.start

    def _write(self, first: int, read: Callable[[slice], Array], rows: slice) -> None:
        """Write the encoded rows that `read` gives, each `first` rows further on."""
        with np.errstate(all="ignore"):  # the upload refuses what overflows
            for piece in split(range(rows.start, rows.stop), _PIECE_BYTES // (4 * self.dim)):
                encoded = read(slice(piece.start, piece.stop))
                for block, held, start in self._runs(range(first + piece.start, first + piece.stop)):
                    block.write(held.start, encoded[start : start + len(held)])

    @contextmanager
    def filling(self, first: int, read: Callable[[slice], Array], rows: int) -> Iterator[None]:
        """Write `rows` encoded rows from row `first` on, while the `with` body uploads them."""
        write, size = partial(self._write, first, read), 4 * self.dim * rows
        if size <= _PIECE_BYTES:
            yield
            write(slice(0, rows))
            return
        copying = in_background(lambda: in_parallel(write, rows, size))
        yield
        copying.finish()

    def download(self, batch: Batch, first: int, chunk: Chunk) -> None:
        """Write a chunk of float32 or verbatim rows with no gaps, from row `first` on."""
        dtype, stride = np.uint32 if chunk.encoding.is_verbatim else np.float32, chunk.stride

        def consume(first: int, words: Array) -> None:
            values = words.view(dtype).reshape(-1, stride)
            write = partial(self._write, first, lambda some: self.codec.encode(values[some]))
            in_parallel(write, len(values), values.nbytes)

        downloads = Downloads(batch)
        for piece in split(range(chunk.rows), batch.device.limits.staging_words // stride):
            span = Span(chunk.buffer, chunk.part(piece).offset, len(piece) * stride)
            downloads.push(span, partial(consume, first + piece.start))
        downloads.finish()

    def take(self, rows: Array) -> Iterator[tuple[slice, Array]]:
        """Give the encoded rows with these ascending numbers, in pieces, each with its place among them."""
        bounds = np.searchsorted(rows, self._starts)
        for number in np.flatnonzero(np.diff(bounds)):
            for piece in split(range(*bounds[number : number + 2]), _PIECE_BYTES // (4 * self.dim)):
                places = slice(piece.start, piece.stop)
                yield places, self._blocks[number].rows[rows[places] - self._starts[number]]

    def gather(self, rows: Array, out: Array) -> None:
        """Put the encoded rows with these numbers, which come in any order, in `out`."""
        if self.count <= self._starts[1]:
            self._blocks[0].rows.take(rows, axis=0, out=out, mode="clip")  # "raise" would copy them twice
            return
        homes = np.searchsorted(self._starts, rows, side="right") - 1
        for number, (block, start) in enumerate(zip(self._blocks, self._starts, strict=False)):
            places = np.flatnonzero(homes == number)
            out[places] = block.rows.take(rows[places] - start, axis=0)

    def partition(self, limits: Limits) -> Partition:
        return Partition(self.dim, [min(start, self.count) for start in self._starts], self.count, False)

    def stage(self, batch: Batch, rows: range) -> Chunk:
        ((block, held, _),) = self._runs(rows)
        view = block.rows[held.start : held.stop]
        return self.codec.rows("the index", view, self.dim).stage(batch, range(len(rows)))
