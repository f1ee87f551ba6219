"""What rows undergo before they are quantized: the host side of `wgsl/index/rotate.wgsl`.

Many embeddings lie in a narrow cone. So a row's length along the cone's axis is kept as a float, and only the
rest is rotated and quantized. Unlike subtracting a centre, this never leaves more than the row itself.
axes.py chooses the axes.
"""

from dataclasses import dataclass, field

import numpy as np

from ...inputs.chunk import LONG_TRAILER, ROTATED, Chunk
from ...inputs.row_checks import refuse_huge
from ...inputs.rows import Partition, Rows, RowSource
from ...runtime.device import Device
from ...runtime.host import Array
from ...runtime.limits import Limits, ceil_div
from ...runtime.memory.buffers import Buffer, Span
from ...runtime.memory.cache import DeviceCache
from ...runtime.memory.storage import upload_table
from ...runtime.shaders.templates import kernel
from ...runtime.submit.launcher import VALUE_TERMS, Batch
from .axes import MOST_AXES

# Stages past those that let every value reach every other.
_FURTHER_STAGES = 2
_BUTTERFLY = np.array([[1, 1, 1, 1], [1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1]], np.float32) / 2


@dataclass(frozen=True, eq=False)
class Rotation:
    """Takes rows off their axes and mixes their values. Saved codes depend on its stages and signs."""

    axes: Array  # float32: one row, or `MOST_AXES`; each is of norm 1 or 0
    width: int  # of a rotated row
    by_direction: bool  # rows are scaled to norm 1 first
    _tables: DeviceCache[list[Buffer]] = field(default_factory=DeviceCache, init=False)

    @property
    def _stages(self) -> int:
        return ceil_div((self.width - 1).bit_length(), 2) + _FURTHER_STAGES

    @property
    def row_words(self) -> int:
        """The words of a rotated row, with its working memory."""
        return ROTATED.words(self.width) + self.width

    def _tables_on(self, device: Device) -> list[Buffer]:
        """Give the axes on a device: as they are, and if there are several, also rotated."""

        def upload() -> list[Buffer]:
            padded = np.pad(self.axes, ((0, 0), (0, self.width - self.axes.shape[1])))
            tables = [padded, self._rotated(padded)] if len(padded) > 1 else [padded]
            return [upload_table(device, table) for table in tables]

        return self._tables.get(device, upload)

    def apply(self, batch: Batch, chunk: Chunk) -> tuple[Chunk, Span]:
        """Give the rotated rows, and the largest magnitude that each one had."""
        rotated, peaks = batch.scratch(chunk.rows * self.row_words).buffer, batch.scratch(chunk.rows)
        axes = self._tables_on(batch.device)[0]
        batch.launch(
            kernel("index/rotate", format=chunk.format),
            {**chunk.buffers, "axes": axes, "rotated": rotated, "peaks": peaks.buffer},
            groups=chunk.rows,
            group_terms=self.width * (self._stages + len(self.axes)) * VALUE_TERMS,
            params={
                **chunk.params,
                "width": self.width,
                "stages": self._stages,
                "axes": len(self.axes),
                "by_direction": int(self.by_direction),
            },
        )
        result = Chunk(rotated, 0, self.row_words, chunk.rows, self.width, ROTATED)
        return self.crossed(batch, result) if len(self.axes) > 1 else result, peaks

    def crossed(self, batch: Batch, chunk: Chunk) -> Chunk:
        """Give rotated or quantized rows long trailers, with their cross terms for these axes."""
        encoding = chunk.encoding._replace(trailer_words=LONG_TRAILER)
        words, axes = encoding.words(self.width), self._tables_on(batch.device)[1]
        copied = batch.scratch(chunk.rows * words).buffer
        # Codes that were made for one axis have no number.
        is_numbered = chunk.encoding in (ROTATED, encoding)
        batch.launch(
            kernel("index/cross_terms", format=chunk.format),
            {**chunk.buffers, "axes": axes, "copied": copied},
            groups=chunk.rows,
            group_terms=self.width * 2 * MOST_AXES * VALUE_TERMS,
            params={**chunk.params, "axis_mask": (MOST_AXES - 1) * is_numbered},
        )
        return Chunk(copied, 0, words, chunk.rows, self.width, encoding)

    def own_axes(self, trailers: Array) -> Array:
        """Give the number of each row's axis."""
        return np.asarray(trailers[:, 1].view(np.uint32) % len(self.axes))

    def _rotated(self, rows: Array) -> Array:
        quads = self.width // 4
        for stage in range(self._stages):
            flipped = rows.reshape(-1, 4, quads).transpose(0, 2, 1) * _signs(stage, quads)
            rows = (flipped @ _BUTTERFLY).reshape(rows.shape)
        return rows

    def undone(self, rest: Array, trailers: Array) -> Array:
        """Give the rows that rotated ones stand for, from their values and their short trailers."""
        along, size = trailers[:, 2:3], trailers[:, 3:]
        shape, quads, axes = rest.shape, self.width // 4, self.axes[self.own_axes(trailers)]
        for stage in reversed(range(self._stages)):
            mixed = rest.reshape(-1, quads, 4) @ _BUTTERFLY * _signs(stage, quads)
            rest = mixed.transpose(0, 2, 1).reshape(shape)
        rest = rest[:, : axes.shape[1]]
        rows = rest + (along - (rest * axes).sum(axis=1, keepdims=True)) * axes
        return np.asarray(rows * size if self.by_direction else rows)


def _signs(stage: int, quads: int) -> Array:
    mixed = np.arange((stage + 1) * quads, (stage + 2) * quads, dtype=np.uint32)
    for shift, multiplier in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        mixed = (mixed ^ mixed >> shift) * np.uint32(multiplier)
    return np.where(mixed[:, None] >> np.arange(31, 27, -1) & 1, np.float32(-1), np.float32(1))


class RotatedRows(Rows):
    """Queries that are rotated on the device, as the quantized rows were."""

    def __init__(self, rows: Rows, rotation: Rotation) -> None:
        super().__init__(rows.name, rows.array, rows.transform)
        self._rotation = rotation

    def partition(self, limits: Limits) -> Partition:
        plain = super().partition(limits)
        return plain._replace(longest=min(plain.longest, limits.chunk_words // self._rotation.row_words))

    def chunk_in(self, batch: Batch, span: Span, rows: int) -> Chunk:
        return self._rotation.apply(batch, super().chunk_in(batch, span, rows))[0]

    def refuse_bad_values(self) -> None:
        super().refuse_bad_values()
        if not self._rotation.by_direction:
            refuse_huge(self.name, self.array)


class CrossedRows:
    """A `RowSource` of quantized rows, with cross terms for the axes of a new rotation."""

    ids = None

    def __init__(self, codes: RowSource, rotation: Rotation) -> None:
        self._codes, self._rotation = codes, rotation
        self.count, self.dim = codes.count, rotation.width

    def partition(self, limits: Limits) -> Partition:
        return Partition(self.dim, self._codes.partition(limits).bounds, self.count, False)

    def stage(self, batch: Batch, rows: range) -> Chunk:
        return self._rotation.crossed(batch, self._codes.stage(batch, rows))
