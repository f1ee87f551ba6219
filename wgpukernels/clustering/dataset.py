"""The rows of k-means in blocks, which stay on the device as far as there is room."""

import copy
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..inputs.chunk import Chunk, ChunkFormat
from ..inputs.rows import Rows, WideRows
from ..metrics.formula import UNIT
from ..runtime.buffers import Buffer, Span
from ..runtime.host import Array
from ..runtime.keeping import keepable_words
from ..runtime.launcher import VALUE_TERMS, Batch, Buffers
from ..runtime.limits import ceil_div
from ..runtime.shaders import Params, kernel
from ..runtime.storage import upload_table
from ..runtime.transfer import download
from ..tiles.packing import prepare

# What a pass needs for each row of a block, beside the row: mostly for sorting by label.
WORKING_WORDS = 32

# More would take wgsl/clustering/cluster_sums.wgsl past `LOOP_BUDGET`.
_MOST_BLOCK_ROWS = 1 << 21
_SAMPLED_ROWS = 256
_CENTRE_COPIES = 8  # with their sums, that a step may hold
_EXTENT_LOADS = 16
# Differences are scaled to below 2**36. A sum of their squares over any rows and columns then fits float32.
_SCALED_EXPONENT = 36
_LARGEST_POWER = 100
_SMALLEST, _LARGEST = 2.0**-100, 2.0**126
# Past the first extent, rows closer than this share of it are refused.
_ORDINARY, _LEAST_SHARE = 2.0**50, 2.0**-80


class Reading(NamedTuple):
    """What a kernel that reads a block is compiled for."""

    format: ChunkFormat
    aligned: bool


class Block(NamedTuple):
    """Under cosine, the rows have norm 1, and `stats` that mark the zero ones."""

    rows: range
    chunk: Chunk
    weights: Buffer

    @property
    def reading(self) -> Reading:
        return Reading(self.chunk.format, self.chunk.is_aligned)

    @property
    def weight_buffers(self) -> Buffers:
        return {"weights": self.weights, **({"source_stats": self.chunk.stats} if self.chunk.stats else {})}


class Dataset:
    """`weights` are at most 1. A pass with `k` centres needs `pass_words` a row, in one buffer."""

    def __init__(
        self, batch: Batch, rows: Rows, weights: Array | None, k: int, pass_words: int, *, cosine: bool
    ) -> None:
        self.batch, self.rows, self.weights, self.cosine = batch, rows, weights, cosine
        self.dim, self.quads, self.encoding = rows.dim, ceil_div(rows.dim, 4), rows.encoding
        self.stride = self.encoding.words(4 * self.quads)  # of a centre
        widest = max(self.stride, pass_words, WORKING_WORDS)
        self._block_rows = min(batch.device.limits.chunk_words // widest, _MOST_BLOCK_ROWS)
        self._no_weights = batch.scratch(1).buffer
        self._kept: dict[range, Block] = {}
        self._centre_words = _CENTRE_COPIES * k * (self.stride + 4)
        with np.errstate(all="ignore"):
            sample = rows.sample(_SAMPLED_ROWS).astype(np.float64)
            self._sample = unit_rows(sample) if cosine else sample
            # Any row would do, but products around a central one leave the fewest centres to score.
            self.origin = np.nan_to_num(
                np.median(self._sample, axis=0).astype(np.float32), posinf=0, neginf=0
            )
        self.scale = 1.0
        self.keep()

    @property
    def parts(self) -> list[range]:
        return self.rows.partition(self.batch.device.limits).parts(self._block_rows)

    @property
    def row_words(self) -> int:
        """What keeping a row takes."""
        copied = self.stride + 1 if self.cosine else 0 if self.rows.resident else self.rows.stride
        return copied + (self.weights is not None)

    @property
    def is_kept(self) -> bool:
        return len(self._kept) == len(self.parts)

    @property
    def params(self) -> Params:
        # Scaling two rows of one direction to norm 1 can leave this between them.
        noise = (self.dim / 16 + 48) * 2.0**-24 * self.scale if self.cosine else 0.0
        weighted = int(self.weights is not None)
        return {"quads": self.quads, "scale": self.scale, "noise": noise**2, "weighted": weighted}

    def blocks(self) -> Iterator[Block]:
        """A block that is not kept lasts until the work on it has been submitted."""
        for part in self.parts:
            yield self._kept.get(part) or self._staged(part)

    def room(self, wanted: int) -> int:
        """Give the words, up to `wanted`, that may be kept beside what the centres need."""
        return max(keepable_words(self.batch.device, wanted + self._centre_words) - self._centre_words, 0)

    def keep(self, *, regardless: bool = False) -> None:
        room = self.rows.count * self.row_words
        room = room if regardless else self.room(room)
        self._kept = {part: self._staged(part) for part in self.parts if part.stop * self.row_words <= room}

    def release(self) -> None:
        self._kept = {}

    def subset(self, numbers: Array, weights: Array) -> "Dataset":
        """Give a few rows, which are all kept, with the same origin and scale."""
        some = copy.copy(self)
        some.rows, some.weights = self.rows.only(numbers), weights
        some.keep(regardless=True)
        return some

    def _staged(self, part: range) -> Block:
        batch, weights = self.batch, self._no_weights
        chunk = self.rows.stage(batch, part)
        if self.cosine:
            chunk = prepare(batch, chunk, UNIT)
        if self.weights is not None:
            weights = upload_table(batch.device, self.weights[part.start : part.stop].astype(np.float32))
        batch.submit()
        return Block(part, chunk, weights)

    def centres_of(self, values: Array) -> Chunk:
        """Upload centres that are shifted as the rows are."""
        table = np.zeros((len(values), 4 * self.quads), f"f{self.encoding.bits // 8}")
        table[:, : self.dim] = values
        return self._centres_in(upload_table(self.batch.device, table), len(values))

    def empty_centres(self, count: int) -> Chunk:
        """Give zeros."""
        self.batch.clear(span := self.batch.scratch(count * self.stride))
        return self._centres_in(span.buffer, count)

    def _centres_in(self, buffer: Buffer, count: int) -> Chunk:
        return Chunk(buffer, 0, self.stride, count, self.dim, self.encoding, zero_padded=True)

    def values_of(self, centres: Chunk) -> Array:
        table = download(self.batch, span_of(centres)).view(f"f{self.encoding.bits // 8}")
        return table.reshape(centres.rows, -1)[:, : self.dim].copy()

    def fit_scale(self, start: Array | None) -> None:
        """Refuse rows that are not finite, and set a scale that also suits the centres `start`."""
        batch, origin = self.batch, self.centres_of(self.origin[None])
        extent, threads = batch.scratch(1), batch.tuning.elementwise_threads
        batch.clear(extent)
        for block in self.blocks():
            batch.launch(
                kernel("clustering/extent", reading=block.reading, threads=threads, loads=_EXTENT_LOADS),
                {**block.chunk.buffers, "centres": origin.buffer, "extent": extent.buffer},
                groups=ceil_div(len(block.rows) * self.quads, threads * _EXTENT_LOADS),
                group_terms=threads * _EXTENT_LOADS * 4 * VALUE_TERMS,
                params={**block.chunk.params, **self.params},
            )
            batch.submit()
        peak = float(download(batch, extent).view(np.float32)[0])
        if not peak < _LARGEST:
            self.rows.refuse_bad_values()
            if isinstance(self.rows, WideRows):
                self.rows.refuse_out_of_range()
        if start is not None:
            peak = max(peak, float(np.abs(start.astype(np.float64) - self.origin).max()))
        if not peak < _LARGEST:
            raise ValueError(f"rows or centres lie over {_LARGEST:.1e} apart; scale x down")
        if not self.cosine:
            _check_resolution(self._sample if start is None else np.vstack([self._sample, start]), peak)
        self.scale = 2.0 ** min(_SCALED_EXPONENT - math.frexp(peak)[1], _LARGEST_POWER)


def _check_resolution(sample: Array, peak: float) -> None:
    """Refuse rows whose squared differences would all vanish, as a fill value makes them."""
    sizes = np.abs(sample).max(axis=1)
    if 0 < max(sizes.max(), peak) < _SMALLEST:
        raise ValueError(f"x has values of only {sizes.max():.3g}; scale it up")
    if peak > _ORDINARY:
        gaps = np.abs(np.diff(sample[sizes.argsort()], axis=0)).max(axis=1)
        if (least := gaps[gaps > 0].min(initial=peak)) < peak * _LEAST_SHARE:
            raise ValueError(
                f"some rows lie {peak:.3g} apart and others {least:.3g}, and float32 cannot square both; "
                "leave out the far ones, which may hold a fill value"
            )


def span_of(centres: Chunk) -> Span:
    return Span(centres.buffer, 0, centres.rows * centres.stride)


def unit_rows(rows: Array) -> Array:
    """In float64. A zero row stays zero."""
    peaks = np.abs(rows := rows.astype(np.float64)).max(axis=1, keepdims=True)
    scaled = rows / np.where(peaks, peaks, 1)
    return np.asarray(scaled / np.where(peaks, np.linalg.norm(scaled, axis=1, keepdims=True), 1))
