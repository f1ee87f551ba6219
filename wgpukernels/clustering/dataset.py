"""The rows of k-means in portions, which stay on the device as far as there is room."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np

from ..inputs.chunk import Chunk, ChunkFormat, Encoding
from ..runtime.host import Array
from ..runtime.limits import ceil_div
from ..runtime.memory.buffers import Buffer, Span
from ..runtime.memory.keeping import keepable_words
from ..runtime.memory.storage import upload_table
from ..runtime.memory.transfer import download
from ..runtime.shaders.templates import Params
from ..runtime.submit.launcher import Batch, Buffers

# What a pass needs for each row of a portion, beside the row: mostly for sorting by label.
WORKING_WORDS = 32

# More would take wgsl/clustering/cluster_sums.wgsl past `LOOP_BUDGET`.
MOST_PORTION_ROWS = 1 << 21
SAMPLED_ROWS = 256

# Differences are scaled to below 2**36. A sum of their squares over any rows and columns then fits float32.
_SCALED_EXPONENT = 36
_LARGEST_POWER = 100
_SMALLEST, LARGEST = 2.0**-100, 2.0**126
# Past the first extent, rows closer than this share of it are refused.
_ORDINARY, _LEAST_SHARE = 2.0**50, 2.0**-80


class Reading(NamedTuple):
    """What a kernel that reads a portion is compiled for."""

    format: ChunkFormat
    aligned: bool
    sparse: bool = False


@dataclass(frozen=True)
class Portion:
    """Under cosine, the rows have norm 1, and `stats` that mark the zero ones."""

    rows: range
    weights: Buffer
    stats: Buffer | None
    reading: Reading
    buffers: Buffers  # these two are for `copy_row` in wgsl/clustering/lib/centres.wgsl
    params: Params

    @property
    def weight_buffers(self) -> Buffers:
        return {"weights": self.weights, **({"source_stats": self.stats} if self.stats else {})}


class Assigned(NamedTuple):
    """A portion with the outputs of assign.wgsl. The next portion overwrites all but its `entries`."""

    portion: Portion
    entries: Buffer
    squares: Buffer
    tallies: Buffer


OwnPortion = TypeVar("OwnPortion", bound=Portion)


class Dataset(ABC, Generic[OwnPortion]):
    """`weights` are at most 1. Kernels see `dim` of the rows' `columns`."""

    count: int
    columns: int
    longest: int  # the most values in a row
    origin: Array  # a point amid the rows
    _centre_words: int  # that a step may hold, with their sums

    def __init__(
        self, batch: Batch, dim: int, encoding: Encoding, weights: Array | None, *, cosine: bool
    ) -> None:
        self.batch, self.weights, self.cosine = batch, weights, cosine
        self.dim, self.quads, self.encoding = dim, ceil_div(dim, 4), encoding
        self.stride = self.encoding.words(4 * self.quads)  # of a centre
        self._value_dtype = np.dtype(f"f{encoding.bits // 8}")
        self.scale = 1.0
        self._no_weights = batch.scratch(1).buffer
        self._kept: dict[range, OwnPortion] = {}

    @property
    @abstractmethod
    def parts(self) -> list[range]:
        """The rows of each portion."""

    @property
    @abstractmethod
    def sampled_words(self) -> int:
        """What a row of a `subset` takes, on average."""

    @abstractmethod
    def start_of(self, given: Array) -> Array:
        """Give finite centres as the kernels take the rows."""

    @abstractmethod
    def restored(self, centres: Array) -> Array:
        """The reverse."""

    @abstractmethod
    def fit_scale(self, start: Array | None) -> None:
        """Refuse rows that are not finite, and set a scale that also suits the centres `start`."""

    @abstractmethod
    def rows_at(self, numbers: Array) -> Array:
        """Give the rows with these ascending numbers, in the columns that kernels see."""

    @abstractmethod
    def non_zero_rows(self) -> Array:
        """Give a mask."""

    @abstractmethod
    def _words_before(self, row: int) -> int:
        """Give what keeping the rows before this one takes."""

    @abstractmethod
    def _select(self, numbers: Array) -> None:
        """Drop all the other rows."""

    @abstractmethod
    def _staged(self, part: range) -> OwnPortion: ...

    @property
    def is_kept(self) -> bool:
        return len(self._kept) == len(self.parts)

    @property
    def params(self) -> Params:
        # Scaling two rows of one direction to norm 1 can leave this between them.
        noise = (self.longest / 16 + 48) * 2.0**-24 * self.scale if self.cosine else 0.0
        weighted = int(self.weights is not None)
        return {"quads": self.quads, "scale": self.scale, "noise": noise**2, "weighted": weighted}

    def portions(self) -> Iterator[OwnPortion]:
        """A portion that is not kept lasts until the work on it has been submitted."""
        for part in self.parts:
            yield self._kept.get(part) or self._staged(part)

    def room(self, wanted: int) -> int:
        """Give the words, up to `wanted`, that may be kept beside what the centres need."""
        return max(keepable_words(self.batch.device, wanted + self._centre_words) - self._centre_words, 0)

    def keep(self, *, regardless: bool = False) -> None:
        room = self._words_before(self.count)
        room = room if regardless else self.room(room)
        self._kept = {
            part: self._staged(part) for part in self.parts if self._words_before(part.stop) <= room
        }

    def release(self) -> None:
        self._kept = {}

    def subset(self, numbers: Array, weights: Array) -> Self:
        """Give a few rows, which are all kept, with the same origin and scale."""
        some = copy.copy(self)
        some.weights = weights
        some._select(numbers)
        some.keep(regardless=True)
        return some

    def _staged_weights(self, part: range) -> Buffer:
        if self.weights is None:
            return self._no_weights
        return upload_table(self.batch.device, self.weights[part.start : part.stop].astype(np.float32))

    def centres_of(self, values: Array) -> Chunk:
        """Upload centres that are shifted as the rows are."""
        table = np.zeros((len(values), 4 * self.quads), self._value_dtype)
        table[:, : self.dim] = values
        return self._centres_in(upload_table(self.batch.device, table), len(values))

    def empty_centres(self, count: int) -> Chunk:
        """Give zeros."""
        self.batch.clear(span := self.batch.scratch(count * self.stride))
        return self._centres_in(span.buffer, count)

    def _centres_in(self, buffer: Buffer, count: int) -> Chunk:
        return Chunk(buffer, 0, self.stride, count, self.dim, self.encoding, zero_padded=True)

    def values_of(self, centres: Chunk) -> Array:
        table = download(self.batch, span_of(centres)).view(self._value_dtype)
        return table.reshape(centres.rows, -1)[:, : self.dim].copy()

    def _set_scale(self, peak: float, sample: Array) -> None:
        """No difference is past `peak`, and those between the `sample` rows must not vanish."""
        if not peak < LARGEST:
            raise ValueError(f"rows or centres lie over {LARGEST:.1e} apart; scale x down")
        if not self.cosine:
            _check_resolution(sample, peak)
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
