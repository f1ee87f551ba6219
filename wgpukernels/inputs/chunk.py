"""Rows in one device buffer, and how their values are coded."""

from typing import NamedTuple

import numpy as np

from ..runtime.host import Array
from ..runtime.limits import ceil_div, round_up
from ..runtime.memory.buffers import Buffer, Span
from ..runtime.memory.storage import upload_table
from ..runtime.shaders.templates import Params
from ..runtime.submit.launcher import Batch, Buffers

# The words of a trailer, in an index with one axis and with several.
SHORT_TRAILER, LONG_TRAILER = 4, 8


class Encoding(NamedTuple):
    """How a row's values lie in words. `wgsl/lib/encoding.wgsl` says what the part must define."""

    part: str  # a file in wgsl/lib/encodings/
    bits: int  # of one value: a power of two, up to 64
    trailer_words: int = 0  # after a rotated or quantized row's values: see wgsl/metrics/lib/estimates.wgsl
    has_state: bool = False  # the part reads what an index's codec has learnt of each column

    @property
    def has_trailer(self) -> bool:
        return self.trailer_words > 0

    @property
    def trailer_type(self) -> str:
        """Its name in WGSL."""
        return "LongTrailer" if self.trailer_words == LONG_TRAILER else "vec4u"

    @property
    def is_truth(self) -> bool:
        return self.bits == 1 and not self.has_trailer

    @property
    def is_verbatim(self) -> bool:
        """Whether an index's rows are only ever copied word for word, since they are no array of numbers."""
        return self.has_trailer or self.is_truth

    @property
    def is_wide(self) -> bool:
        """Whether it holds more than float32 does."""
        return self.bits > 32

    @property
    def per_word(self) -> int:
        return max(32 // self.bits, 1)

    @property
    def load_words(self) -> int:
        """The words that a kernel takes at once: those of four values, or four words of bits."""
        return 4 if self.is_truth else max(self.bits // 8, 1)

    @property
    def load_quads(self) -> int:
        """The vec4s of a query that meet 16 bytes of a row. They hold floats, or words of bytes or bits."""
        return 1 if self.is_truth else self.per_word // (4 if self.has_trailer else 1)

    def width(self, dim: int) -> int:
        """Give the values of a stored row. A rotation spreads a row over whole loads of 16 bytes."""
        return round_up(dim, 128 // self.bits) if self.has_trailer else dim

    def words(self, dim: int) -> int:
        return ceil_div(self.width(dim) * self.bits, 32) + self.trailer_words

    def row_words(self, dim: int) -> int:
        """Give the words of a stored row. Packed values are padded to whole loads."""
        padded = self.per_word > 1 and not self.is_verbatim
        return round_up(self.words(dim), self.load_words if padded else 1)


FLOAT32 = Encoding("float32.wgsl", 32)
FLOAT64 = Encoding("float64.wgsl", 64)
BITS = Encoding("bits.wgsl", 1)
ROTATED = FLOAT32._replace(trailer_words=SHORT_TRAILER)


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
    column_state: Buffer | None = None  # if the encoding `has_state`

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
        whole_loads = self.zero_padded or self.dim % 4 == 0 or self.encoding.is_truth
        return whole_loads and (self.offset | self.stride) % self.encoding.load_words == 0

    @property
    def format(self) -> ChunkFormat:
        return ChunkFormat(self.encoding, self.picks is not None)

    @property
    def buffers(self) -> Buffers:
        buffers = (
            {"source": self.buffer, "picks": self.picks.buffer} if self.picks else {"source": self.buffer}
        )
        return {**buffers, "column_state": self.column_state} if self.column_state else buffers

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
        return params
