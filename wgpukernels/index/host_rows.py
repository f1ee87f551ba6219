"""The copy of an index's rows in host memory, which outlives the device."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate

import numpy as np

from ..inputs.chunk import Chunk
from ..inputs.rows import Partition
from ..runtime.buffers import Span
from ..runtime.errors import DeviceLostError
from ..runtime.host import Array, empty_on_host, in_background, in_parallel
from ..runtime.launcher import Batch
from ..runtime.limits import MIB, Limits, split
from ..runtime.transfer import Downloads
from .codecs import Codec

_SWITCH = "WGPUKERNELS_HOST_COPY"
_SPARE_SHARE = 4
# Bounds the temporary arrays of a conversion, and is too little to start a thread for.
_PIECE_BYTES = 4 * MIB


def lost_for_good() -> DeviceLostError:
    return DeviceLostError(f"so was this index, since {_SWITCH}=0 turned off its copy in host memory")


@dataclass
class HostRows:
    """A `RowSource` of encoded vectors, in blocks that never move.

    Versions share the spare room in the last block: extend only the latest one.
    """

    dim: int
    codec: Codec
    count: int = 0
    _blocks: tuple[Array, ...] = ()
    # Background threads were told to fill the spare room. If their call failed they may still be writing,
    # so the next extension of this version must not use it.
    _room_given: bool = field(default=False, init=False)

    ids = None

    @classmethod
    def if_wanted(cls, dim: int, codec: Codec) -> "HostRows | None":
        return None if os.environ.get(_SWITCH) == "0" else cls(dim, codec)

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(map(len, self._blocks))]

    def emptied(self) -> "HostRows":
        return HostRows(self.dim, self.codec)

    def extended(self, rows: int) -> "HostRows":
        """Add rows for `filling` to write. Blocks grow with the count, so there are few."""
        blocks, missing = self._blocks, self.count + rows - self._starts[-1]
        if self._room_given:
            blocks, missing = tuple(view for _, view in self._views(range(self.count))), rows
        self._room_given |= 4 * self.dim * rows > _PIECE_BYTES // 2
        if missing > 0:
            encoded = self.codec.empty(self.dim)
            shape = max(missing, self.count // _SPARE_SHARE), encoded.shape[1]
            blocks += (
                empty_on_host(shape, encoded.dtype, f"{_SWITCH}=0 keeps an index on the device alone"),
            )
        return replace(self, count=self.count + rows, _blocks=blocks)

    def _views(self, rows: range) -> Iterator[tuple[int, Array]]:
        """Cut `rows` at the blocks' ends. Each view comes with its start, counted from the first row."""
        for start, block in zip(self._starts, self._blocks, strict=False):
            if start < rows.stop and rows.start < start + len(block):
                yield max(start - rows.start, 0), block[max(rows.start - start, 0) : rows.stop - start]

    def _write(self, first: int, read: Callable[[slice], Array], rows: slice) -> None:
        """Write the encoded rows that `read` gives, each `first` rows further on."""
        with np.errstate(all="ignore"):  # the upload refuses what overflows
            for piece in split(range(rows.start, rows.stop), _PIECE_BYTES // (4 * self.dim)):
                encoded = read(slice(piece.start, piece.stop))
                for relative_start, view in self._views(range(first + piece.start, first + piece.stop)):
                    view[:] = encoded[relative_start : relative_start + len(view)]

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
        """Write a chunk of float32 rows with no gaps, from row `first` on."""

        def consume(first: int, words: Array) -> None:
            values = words.view(np.float32).reshape(-1, self.dim)
            write = partial(self._write, first, lambda some: self.codec.encode(values[some]))
            in_parallel(write, len(values), values.nbytes)

        downloads = Downloads(batch)
        for piece in split(range(chunk.rows), batch.device.limits.staging_words // self.dim):
            span = Span(chunk.buffer, chunk.part(piece).offset, len(piece) * self.dim)
            downloads.push(span, partial(consume, first + piece.start))
        downloads.finish()

    def take(self, rows: Array) -> Iterator[tuple[slice, Array]]:
        """Give the encoded rows with these ascending numbers, in pieces, each with its place among them."""
        bounds = np.searchsorted(rows, self._starts)
        for number in np.flatnonzero(np.diff(bounds)):
            for piece in split(range(*bounds[number : number + 2]), _PIECE_BYTES // (4 * self.dim)):
                places = slice(piece.start, piece.stop)
                yield places, self._blocks[number][rows[places] - self._starts[number]]

    def partition(self, limits: Limits) -> Partition:
        return Partition(self.dim, [min(start, self.count) for start in self._starts], self.count, False)

    def stage(self, batch: Batch, rows: range) -> Chunk:
        ((_, view),) = self._views(rows)
        return self.codec.rows("the index", view, self.dim).stage(batch, range(len(rows)))
