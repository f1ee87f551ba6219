"""Dense rows for k-means, from the host or the device."""

from dataclasses import dataclass

import numpy as np

from ..inputs.arrays import AnyArray, check_width
from ..inputs.chunk import FLOAT32, FLOAT64, Chunk
from ..inputs.float32_conversion import Shift, float32_rows, is_wide
from ..inputs.rows import Rows, WideRows, check_range
from ..inputs.wide import wide_rows
from ..metrics.formula import UNIT
from ..runtime.device import Device
from ..runtime.host import Array
from ..runtime.limits import ceil_div
from ..runtime.memory.storage import check_size
from ..runtime.memory.transfer import download
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import VALUE_TERMS, Batch
from ..tiles.packing import prepare
from .dataset import (
    LARGEST,
    MOST_PORTION_ROWS,
    SAMPLED_ROWS,
    WORKING_WORDS,
    Dataset,
    Portion,
    Reading,
    unit_rows,
)
from .shortlisting import plan_shortlists

_CENTRE_COPIES = 8
_EXTENT_LOADS = 16


@dataclass(frozen=True)
class DensePortion(Portion):
    chunk: Chunk


class DenseData(Dataset[DensePortion]):
    def __init__(
        self, batch: Batch, matrix: AnyArray, weights: Array | None, k: int, *, cosine: bool
    ) -> None:
        self.rows = rows = float32_rows("row scale", x=matrix)[0] if cosine else _euclidean_rows(matrix)
        super().__init__(batch, rows.dim, rows.encoding, weights, cosine=cosine)
        self.count, self.columns, self.longest = rows.count, rows.dim, rows.dim
        limits = batch.device.limits
        pass_words = max(
            plan.row_words(rows.dim) for plan in plan_shortlists(limits, batch.tuning, k, rows.dim)
        )
        self._portion_rows = min(
            limits.chunk_words // max(self.stride, pass_words, WORKING_WORDS), MOST_PORTION_ROWS
        )
        self._centre_words = _CENTRE_COPIES * k * (self.stride + 4)
        with np.errstate(all="ignore"):
            sample = rows.sample(SAMPLED_ROWS).astype(np.float64)
            self._sample = unit_rows(sample) if cosine else sample
            # Any row would do, but products around a central one leave the fewest centres to score.
            # `np.median` takes several times as long as sorting.
            ordered, last = np.sort(self._sample.T.copy()), len(sample) - 1
            median = (ordered[:, last // 2] + ordered[:, (last + 1) // 2]) / 2
            self.origin = np.nan_to_num(median.astype(np.float32), posinf=0, neginf=0)

    @property
    def parts(self) -> list[range]:
        return self.rows.partition(self.batch.device.limits).parts(self._portion_rows)

    @property
    def sampled_words(self) -> int:
        return self.stride * (1 + self.cosine) + 2

    def start_of(self, given: Array) -> Array:
        if self.cosine:
            return unit_rows(given)
        check_range("init", start := self.rows.transform(given) if self.rows.transform else given)
        return start

    def restored(self, centres: Array) -> Array:
        if self.cosine and is_wide(self.rows.array):
            return unit_rows(centres)
        shift = self.rows.transform
        return centres + shift.origin.astype(np.float64) if isinstance(shift, Shift) else centres

    def fit_scale(self, start: Array | None) -> None:
        batch, origin = self.batch, self.centres_of(self.origin[None])
        extent, threads = batch.scratch(1), batch.tuning.elementwise_threads
        batch.clear(extent)
        for portion in self.portions():
            batch.launch(
                kernel("clustering/extent", reading=portion.reading, threads=threads, loads=_EXTENT_LOADS),
                {**portion.chunk.buffers, "centres": origin.buffer, "extent": extent.buffer},
                groups=ceil_div(len(portion.rows) * self.quads, threads * _EXTENT_LOADS),
                group_terms=threads * _EXTENT_LOADS * 4 * VALUE_TERMS,
                params={**portion.chunk.params, **self.params},
            )
            if not self.is_kept:  # so that its memory is free for the next
                batch.submit()
        peak = float(download(batch, extent).view(np.float32)[0])
        if not peak < LARGEST:
            self.rows.refuse_bad_values()
            if isinstance(self.rows, WideRows):
                self.rows.refuse_out_of_range()
        if start is not None:
            peak = max(peak, float(np.abs(start.astype(np.float64) - self.origin).max()))
        self._set_scale(peak, self._sample if start is None else np.vstack([self._sample, start]))

    def rows_at(self, numbers: Array) -> Array:
        return self.rows.only(numbers).sample(len(numbers))

    def non_zero_rows(self) -> Array:
        return np.asarray(np.asarray(self.rows.array).any(axis=1))

    def _words_before(self, row: int) -> int:
        copied = self.stride + 1 if self.cosine else 0 if self.rows.resident else self.rows.stride
        return row * (copied + (self.weights is not None))

    def _select(self, numbers: Array) -> None:
        self.rows, self.count = self.rows.only(numbers), len(numbers)

    def _staged(self, part: range) -> DensePortion:
        chunk = self.rows.stage(self.batch, part)
        if self.cosine:
            chunk = prepare(self.batch, chunk, UNIT)
        weights, reading = self._staged_weights(part), Reading(chunk.format, chunk.is_aligned)
        self.batch.submit()
        return DensePortion(part, weights, chunk.stats, reading, chunk.buffers, chunk.params, chunk)


def check_dense_size(device: Device, matrix: AnyArray, k: int, *, cosine: bool) -> None:
    """Refuse rows or centres that are too large for the device, without reading a value."""
    check_width(device, x=matrix)
    dim, encoding = matrix.shape[1], FLOAT64 if is_wide(matrix) and not cosine else FLOAT32
    # The sums of all the clusters, and of a portion's runs, must fit one buffer.
    if k > (most := device.limits.page_words // 2 // (encoding.words(dim + 3) + 4)):
        raise ValueError(f"k is {k:,}, and the limit for rows of {dim:,} columns is {most:,}")
    check_size(device, 2 * k * (encoding.words(dim) + dim))  # a step holds centres and sums twice, at least


def _euclidean_rows(matrix: AnyArray) -> Rows:
    if not is_wide(matrix):
        return Rows("x", matrix)
    (rows,) = wide_rows({"x": matrix})
    assert isinstance(rows, WideRows)
    rows.checks_range = False  # the first pass finds a value that float32 cannot hold
    return rows
