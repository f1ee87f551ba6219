"""A copy of an index's rows on the host: to recover from a lost device, or to refine searches."""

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
from ..codecs.base import Codec
from .slabs import HOST_COPY, RECOVERY, FileSlab, MemorySlab, Purpose, SavedArray, SavedSlab, Slab

_SPARE_SHARE = 4
# Bounds the temporary arrays of a conversion, and is too little to start a thread for.
_PIECE_BYTES = 4 * MIB


def lost_for_good() -> DeviceLostError:
    return DeviceLostError(f"so was this index, since {HOST_COPY}=0 turned off its copy in host memory")


@dataclass
class HostRows:
    """A `RowSource` of encoded vectors, in slabs that never move.

    Versions share the spare room in the last slab: extend only the latest one.
    """

    dim: int
    codec: Codec
    purpose: Purpose = RECOVERY
    count: int = 0
    _slabs: tuple[Slab, ...] = ()
    _starts: tuple[int, ...] = (0,)  # of each slab, and the end of the last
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
            slab = SavedSlab(np.asarray(encoded), encoded.file)
            return replace(self, count=count, _slabs=(slab,), _starts=(0, count))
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
        size = sum(slab.rows.nbytes for slab in self._slabs if isinstance(slab, MemorySlab))
        if len(self._slabs) == 1 and self.purpose.belongs_in_file(limits, size):
            return self.holding(self._slabs[0].rows[: self.count], limits)
        return self

    def extended(self, rows: int, limits: Limits | None) -> "HostRows":
        """Add rows for `filling` to write. Slabs grow with the count, so there are few."""
        count, slabs, starts = self.count + rows, self._slabs, self._starts
        for slab, stop in zip(slabs, starts[1:], strict=True):
            if stop <= self.count:
                slab.close()
        if self._room_given:
            starts = (*[start for start in starts if start < self.count], self.count)
            slabs = slabs[: len(starts) - 1]
        self._room_given |= 4 * self.dim * rows > _PIECE_BYTES // 2
        if (missing := count - starts[-1]) <= 0:
            return replace(self, count=count, _slabs=slabs, _starts=starts)
        encoded = self.codec.empty(self.dim)
        width, dtype = encoded.shape[1], encoded.dtype
        if not self.purpose.belongs_in_file(limits, count * width * dtype.itemsize):
            slab = MemorySlab((max(missing, self.count // _SPARE_SHARE), width), dtype, self.purpose)
        elif slabs and not isinstance(slabs[0], MemorySlab):  # a file's spare room takes no space
            slab = FileSlab((max(missing, self.count), width), dtype, self.purpose)
        else:
            slab, slabs, starts = FileSlab((count + self.count, width), dtype, self.purpose), (), (0,)
            for old, held, start in self._runs(range(self.count)):
                slab.write(start, old.rows[held.start : held.stop])
        starts = (*starts, starts[-1] + len(slab.rows))
        return replace(self, count=count, _slabs=(*slabs, slab), _starts=starts)

    def _runs(self, rows: range) -> Iterator[tuple[Slab, range, int]]:
        """Cut `rows` at the slabs' ends. Each run has its place in its slab, and its start in `rows`."""
        for slab, (start, stop) in zip(self._slabs, pairwise(self._starts), strict=True):
            if run := range(max(start, rows.start), min(stop, rows.stop)):
                yield slab, range(run.start - start, run.stop - start), run.start - rows.start

    def _write(self, first: int, read: Callable[[slice], Array], rows: slice) -> None:
        """Write the encoded rows that `read` gives, each `first` rows further on."""
        with np.errstate(all="ignore"):  # the upload refuses what overflows
            for piece in split(range(rows.start, rows.stop), _PIECE_BYTES // (4 * self.dim)):
                encoded = read(slice(piece.start, piece.stop))
                for slab, held, start in self._runs(range(first + piece.start, first + piece.stop)):
                    slab.write(held.start, encoded[start : start + len(held)])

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
        """Write rows that only the device has, from row `first` on. The chunk has no gaps."""
        stride = chunk.stride

        def consume(first: int, words: Array) -> None:
            values = words.reshape(-1, stride)
            write = partial(self._write, first, lambda some: self.codec.from_words(values[some]))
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
                yield places, self._slabs[number].rows[rows[places] - self._starts[number]]

    def gather(self, rows: Array, out: Array) -> None:
        """Put the encoded rows with these numbers, which come in any order, in `out`."""
        if self.count <= self._starts[1]:
            self._slabs[0].rows.take(rows, axis=0, out=out, mode="clip")  # "raise" would copy them twice
            return
        homes = np.searchsorted(self._starts, rows, side="right") - 1
        for number, (slab, start) in enumerate(zip(self._slabs, self._starts, strict=False)):
            places = np.flatnonzero(homes == number)
            out[places] = slab.rows.take(rows[places] - start, axis=0)

    def partition(self, limits: Limits) -> Partition:
        return Partition(self.dim, [min(start, self.count) for start in self._starts], self.count, False)

    def stage(self, batch: Batch, rows: range) -> Chunk:
        ((slab, held, _),) = self._runs(rows)
        view = slab.rows[held.start : held.stop]
        return self.codec.host_rows(view, self.dim).stage(batch, range(len(rows)))
