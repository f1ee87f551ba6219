"""The copy of an index's rows in host memory, which outlives the device."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from ..inputs.rows import Chunk, Rows, split_at
from ..runtime.array import DeviceArray, location
from ..runtime.errors import DeviceLostError
from ..runtime.host import Array, copy_in_parallel, empty_on_host, in_background, in_parallel
from ..runtime.launcher import Batch
from ..runtime.limits import MIB, Limits, split

_SWITCH = "WGPUKERNELS_HOST_COPY"
_SPARE_SHARE = 4
# Bounds the temporary arrays of a conversion, and is too little to start a thread for.
_PIECE_BYTES = 4 * MIB


def lost_for_good() -> DeviceLostError:
    return DeviceLostError(f"so was this index, since {_SWITCH}=0 turned off its copy in host memory")


@dataclass
class HostRows:
    """A `RowSource` of vectors in storage precision, in blocks that never move.

    Versions share the spare room in the last block: extend only the latest one.
    """

    dim: int
    dtype: type[np.floating[Any]]
    count: int = 0
    _blocks: tuple[Array, ...] = ()
    # Threads got the spare room. If this is still the latest version their call failed, but they may run on.
    _room_given: bool = field(default=False, init=False)

    ids = None

    @classmethod
    def if_wanted(cls, dim: int, *, half: bool) -> "HostRows | None":
        return None if os.environ.get(_SWITCH) == "0" else cls(dim, np.float16 if half else np.float32)

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(map(len, self._blocks))]

    def emptied(self) -> "HostRows":
        return HostRows(self.dim, self.dtype)

    def extended(self, rows: int) -> "HostRows":
        """Add rows for `filling` to write. Blocks grow with the count, so there are few."""
        blocks, missing = self._blocks, self.count + rows - self._starts[-1]
        if self._room_given:
            blocks, missing = tuple(view for _, view in self._views(range(self.count))), rows
        self._room_given |= 4 * self.dim * rows > _PIECE_BYTES // 2
        if missing > 0:
            shape = max(missing, self.count // _SPARE_SHARE), self.dim
            blocks += (empty_on_host(shape, self.dtype, f"{_SWITCH}=0 keeps an index on the device alone"),)
        return replace(self, count=self.count + rows, _blocks=blocks)

    def _views(self, rows: range) -> Iterator[tuple[int, Array]]:
        """Cut `rows` at the blocks' ends. Each view comes with its distance from the first row."""
        for start, block in zip(self._starts, self._blocks, strict=False):
            if start < rows.stop and rows.start < start + len(block):
                yield max(start - rows.start, 0), block[max(rows.start - start, 0) : rows.stop - start]

    @contextmanager
    def filling(self, first: int, read: Callable[[slice], Array], part: range) -> Iterator[None]:
        """Write the rows that `read` gives for `part`, from row `first`, while the block uploads them."""
        row_bytes = 4 * self.dim

        def fill(rows: slice) -> None:
            with np.errstate(all="ignore"):  # the upload refuses what overflows
                for piece in split(range(len(part))[rows], _PIECE_BYTES // row_bytes):
                    values = read(slice(part.start + piece.start, part.start + piece.stop))
                    for distance, view in self._views(range(first + piece.start, first + piece.stop)):
                        view[:] = values[distance : distance + len(view)]

        if len(part) * row_bytes <= _PIECE_BYTES:
            yield
            fill(slice(None))
            return
        copying = in_background(lambda: in_parallel(fill, len(part), len(part) * row_bytes))
        yield
        copying.finish()

    def download(self, first: int, array: DeviceArray, part: range) -> None:
        """Write a `part` of resident rows, from row `first`."""
        storage, words = location(array)
        for distance, view in self._views(range(first, first + len(part))):
            values = view if self.dtype is np.float32 else np.empty(view.shape, np.float32)
            storage.read(words[(part.start + distance) * self.dim], values.reshape(-1).view(np.uint32))
            if values is not view:
                copy_in_parallel(view, values)

    def take(self, rows: Array, dtype: type[np.floating[Any]]) -> Array:
        """Copy the rows with these ascending numbers."""
        vectors, bounds = np.empty((len(rows), self.dim), dtype), np.searchsorted(rows, self._starts)
        for number in np.flatnonzero(np.diff(bounds)):
            for piece in split(range(*bounds[number : number + 2]), _PIECE_BYTES // (4 * self.dim)):
                places = rows[piece.start : piece.stop] - self._starts[number]
                vectors[piece.start : piece.stop] = self._blocks[number][places]
        return vectors

    def parts(self, limits: Limits, most: int) -> list[range]:
        return split_at([min(start, self.count) for start in self._starts], most)

    def stage(self, batch: Batch, rows: range) -> Chunk:
        ((_, view),) = self._views(rows)
        return Rows("the index", view).stage(batch, range(len(rows)))
