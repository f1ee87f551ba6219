"""Rows in one device buffer, and how their values are coded."""

from typing import NamedTuple

import numpy as np

from ..runtime.buffers import Buffer, Span
from ..runtime.host import Array
from ..runtime.launcher import Batch, Buffers
from ..runtime.limits import ceil_div, round_up
from ..runtime.shaders import Params
from ..runtime.storage import upload_table


class Encoding(NamedTuple):
    """How a row's values lie in words. `wgsl/lib/encoding.wgsl` says what the part must define."""

    part: str  # a file in wgsl/lib/encodings/
    bits: int  # of one value: a power of two, up to 64
    scaled: bool = False  # each row has a float32 scale after its values

    @property
    def is_wide(self) -> bool:
        """Whether it holds more than float32 does."""
        return self.bits > 32

    @property
    def per_word(self) -> int:
        return max(32 // self.bits, 1)

    @property
    def quad_words(self) -> int:
        """The words that must be loaded to get four values."""
        return max(self.bits // 8, 1)

    def words(self, dim: int) -> int:
        return ceil_div(dim * self.bits, 32)

    def scale_word(self, dim: int) -> int:
        """Give the place of a row's scale: after its values, which are padded to 16 bytes."""
        return round_up(self.words(dim), 4)

    def row_words(self, dim: int) -> int:
        """Give the words of a stored row. Packed values are padded to whole loads."""
        words = self.scale_word(dim) + 1 if self.scaled else self.words(dim)
        return round_up(words, self.quad_words) if self.per_word > 1 else words


FLOAT32 = Encoding("float32.wgsl", 32)
FLOAT64 = Encoding("float64.wgsl", 64)
BITS = Encoding("bits.wgsl", 1)


class ChunkFormat(NamedTuple):
    """What a kernel that reads a `Chunk` is compiled for."""

    encoding: Encoding
    picked: bool


class Chunk(NamedTuple):
    """Rows in one buffer: the inputs of `wgsl/lib/chunk.wgsl`."""

    buffer: Buffer
    offset: int
    stride: int  # words from one row to the next
    rows: int
    dim: int
    encoding: Encoding = FLOAT32
    zero_padded: bool = False  # a row's last load has zeros, not the next row, after the values
    picks: Span | None = None  # the numbers of its rows, if it is only some of those in the buffer
    stats: Buffer | None = None  # if wgsl/tiles/pack.wgsl wrote the rows
    weights: Buffer | None = None  # of the features: see metrics/weighting.py

    def part(self, rows: range) -> "Chunk":
        if self.picks:
            picks = Span(self.picks.buffer, self.picks.offset + rows.start, len(rows))
            return self._replace(rows=len(rows), picks=picks)
        return self._replace(rows=len(rows), offset=self.offset + rows.start * self.stride)

    def sample(self, most: int) -> "Chunk":
        """Give evenly spaced rows, or the first of those that are picked."""
        rows = min(most, self.rows)
        if self.picks:
            return self.part(range(rows))
        return self._replace(rows=rows, stride=self.stride * (self.rows // rows))

    def pick(self, batch: Batch, rows: Array) -> "Chunk":
        picks = upload_table(batch.device, rows.astype(np.uint32))
        return self._replace(rows=len(rows), picks=Span(picks, 0, len(rows)))

    @property
    def is_aligned(self) -> bool:
        """Whether a kernel can read every four values with whole loads."""
        whole_loads = self.zero_padded or self.dim % 4 == 0
        return whole_loads and (self.offset | self.stride) % self.encoding.quad_words == 0

    @property
    def format(self) -> ChunkFormat:
        return ChunkFormat(self.encoding, self.picks is not None)

    @property
    def buffers(self) -> Buffers:
        return {"source": self.buffer, "picks": self.picks.buffer} if self.picks else {"source": self.buffer}

    @property
    def params(self) -> Params:
        params = {
            "source_offset": self.offset,
            "source_stride": self.stride,
            "rows": self.rows,
            "dim": self.dim,
        }
        if self.picks:
            params["picks_offset"] = self.picks.offset
        if self.encoding.scaled:
            params["scale_word"] = self.encoding.scale_word(self.dim)
        return params
