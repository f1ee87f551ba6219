"""What rows undergo before they are quantized: the host side of `wgsl/index/rotate.wgsl` and `decode.wgsl`.

Many embeddings lie in a narrow cone. So a row's length along the cone's axis is kept as a float, and only the
rest is rotated and quantized. Unlike subtracting a centre, this never leaves more than the row itself,
however unlike the first rows it is.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from ..inputs.chunk import ROTATED, Chunk
from ..inputs.row_checks import refuse_huge
from ..inputs.rows import Partition, Rows, RowSource
from ..runtime.buffers import Buffer, Span
from ..runtime.device import Device
from ..runtime.host import Array
from ..runtime.launcher import VALUE_TERMS, Batch, Buffers
from ..runtime.limits import Limits, ceil_div
from ..runtime.shaders import kernel
from ..runtime.storage import upload_table

_SAMPLED_VALUES = 1 << 20
_LEAST_SAMPLED_ROWS = 64
# Stages past those that let every value reach every other.
_FURTHER_STAGES = 2
_BUTTERFLY = np.array([[1, 1, 1, 1], [1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1]], np.float32) / 2


@dataclass(frozen=True, eq=False)
class Rotation:
    """Saved codes depend on the stages and their signs, so those can never change."""

    axis: Array  # float32 (dim,), of norm 1 or 0
    width: int  # of a rotated row
    by_direction: bool  # rows are scaled to norm 1 first

    @property
    def _stages(self) -> int:
        return ceil_div((self.width - 1).bit_length(), 2) + _FURTHER_STAGES

    @property
    def row_words(self) -> int:
        """Of a rotated row with its working memory."""
        return ROTATED.words(self.width) + self.width

    def fitted(self, rows: Rows) -> "Rotation":
        """Take the mean direction of a sample as the axis. Rows that are not finite are refused later."""
        most = max(_SAMPLED_VALUES // rows.dim, _LEAST_SAMPLED_ROWS)
        sample = rows.sample(most).astype(np.float64)
        sample = sample[np.isfinite(sample).all(axis=1)]
        return replace(self, axis=_unit(_unit(sample).sum(axis=0)).astype(np.float32))

    @cached_property
    def _axis_on(self) -> Callable[[Device, int], Buffer]:
        padded = np.pad(self.axis, (0, self.width - len(self.axis)))
        return lru_cache(1)(lambda device, _: upload_table(device, padded))

    def apply(self, batch: Batch, chunk: Chunk) -> tuple[Chunk, Span]:
        """Give the rotated rows, and the largest magnitude that each one had."""
        rotated, peaks = batch.scratch(chunk.rows * self.row_words).buffer, batch.scratch(chunk.rows)
        self._launch(batch, "index/rotate", chunk, {"rotated": rotated, "peaks": peaks.buffer})
        return Chunk(rotated, 0, self.row_words, chunk.rows, self.width, ROTATED), peaks

    def decode(self, batch: Batch, codes: Chunk) -> Chunk:
        """Give the rows that quantized ones stand for, as `undone` does on the host."""
        decoded = batch.scratch(codes.rows * 2 * self.width).buffer
        self._launch(batch, "index/decode", codes, {"decoded": decoded})
        return Chunk(decoded, 0, 2 * self.width, codes.rows, len(self.axis))

    def _launch(self, batch: Batch, path: str, chunk: Chunk, outputs: Buffers) -> None:
        batch.launch(
            kernel(path, format=chunk.format),
            {**chunk.buffers, "axis": self._axis_on(batch.device, batch.device.epoch), **outputs},
            groups=chunk.rows,
            group_terms=self.width * self._stages * VALUE_TERMS,
            params={
                **chunk.params,
                "width": self.width,
                "stages": self._stages,
                "by_direction": int(self.by_direction),
            },
        )

    def undone(self, rotated: Array) -> Array:
        """Give the rows that rotated ones stand for."""
        rest, along, size = rotated[:, :-4], rotated[:, -2:-1], rotated[:, -1:]
        shape, quads = rest.shape, self.width // 4
        for stage in reversed(range(self._stages)):
            mixed = rest.reshape(-1, quads, 4) @ _BUTTERFLY * _signs(stage, quads)
            rest = mixed.transpose(0, 2, 1).reshape(shape)
        rest = rest[:, : len(self.axis)]
        rows = rest + (along - (rest * self.axis).sum(axis=1, keepdims=True)) * self.axis
        return np.asarray(rows * size if self.by_direction else rows)


def _unit(rows: Array) -> Array:
    norms = np.linalg.norm(rows, axis=-1, keepdims=True)
    return np.asarray(rows / np.where(norms > 0, norms, 1))


def _signs(stage: int, quads: int) -> Array:
    mixed = np.arange((stage + 1) * quads, (stage + 2) * quads, dtype=np.uint32)
    for shift, multiplier in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        mixed = (mixed ^ mixed >> shift) * np.uint32(multiplier)
    return np.where(mixed[:, None] >> np.arange(31, 27, -1) & 1, np.float32(-1), np.float32(1))


class RotatedRows(Rows):
    """Queries for quantized rows."""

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


class DecodedRows:
    """A `RowSource` of the rows that some quantized ones stand for."""

    def __init__(self, codes: RowSource, rotation: Rotation) -> None:
        self._codes, self._rotation = codes, rotation
        self.count, self.dim, self.ids = codes.count, len(rotation.axis), codes.ids

    def partition(self, limits: Limits) -> Partition:
        longest = max(limits.chunk_words // self._rotation.row_words, 1)
        return Partition(self.dim, self._codes.partition(limits).bounds, longest, False)

    def stage(self, batch: Batch, rows: range) -> Chunk:
        return self._rotation.decode(batch, self._codes.stage(batch, rows))
