"""Rows as the kernels read them: a chunk at a time, from the host or where they lie on the device."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from ..runtime.array import DeviceArray, location
from ..runtime.buffers import Buffer, Span
from ..runtime.host import Array
from ..runtime.launcher import Batch
from ..runtime.limits import Limits, ceil_div, split
from ..runtime.shaders import Params
from ..runtime.storage import Storage, upload_table
from ..runtime.transfer import upload
from .arguments import AnyArray, narrow

# Rewrites some rows of a host array before they are narrowed to float32.
Transform = Callable[[Array], Array]

_CHECKED_VALUES = 1 << 22


class Chunk(NamedTuple):
    """Rows in one buffer: the inputs of `wgsl/lib/chunk.wgsl`."""

    buffer: Buffer
    offset: int
    stride: int  # words from one row to the next
    rows: int
    dim: int
    half: bool = False  # float16, two values a word
    picks: Span | None = None  # the numbers of its rows, if it is only some of those in the buffer
    notes: Buffer | None = None  # what pack.wgsl found, if that wrote the rows
    bits: bool = False  # truth values, 32 a word
    columns: Buffer | None = None  # the features' weights: see distance/weighting.py

    def part(self, rows: range) -> "Chunk":
        if self.picks:
            picks = Span(self.picks.buffer, self.picks.offset + rows.start, len(rows))
            return self._replace(rows=len(rows), picks=picks)
        return self._replace(rows=len(rows), offset=self.offset + rows.start * self.stride)

    def sample(self, most: int) -> "Chunk":
        """Give evenly spaced rows of a chunk that has no picks."""
        rows = min(most, self.rows)
        return self._replace(rows=rows, stride=self.stride * (self.rows // rows))

    def pick(self, batch: Batch, rows: Array) -> "Chunk":
        picks = upload_table(batch.device, rows.astype(np.uint32))
        return self._replace(rows=len(rows), picks=Span(picks, 0, len(rows)))

    @property
    def buffers(self) -> list[Buffer]:
        return [self.buffer, self.picks.buffer if self.picks else self.buffer]

    @property
    def params(self) -> Params:
        return {
            "source_offset": self.offset,
            "source_stride": self.stride,
            "rows": self.rows,
            "dim": self.dim,
            "picked": int(self.picks is not None),
            "picks_offset": self.picks.offset if self.picks else 0,
        }


class RowSource(Protocol):
    count: int
    dim: int

    @property
    def ids(self) -> Storage | None:
        """The rows' int64 ids, if those are not their numbers."""

    def parts(self, limits: Limits, most: int) -> list[range]:
        """Cut the rows into runs of at most `most`, each of which `stage` can give."""

    def stage(self, batch: Batch, rows: range) -> Chunk: ...


def split_at(bounds: list[int], most: int) -> list[range]:
    return [part for start, stop in pairwise(bounds) for part in split(range(start, stop), most)]


class Rows:
    """A checked 1-D or 2-D array as float32 rows. `dim` keeps only the first columns."""

    ids = None

    def __init__(
        self, name: str, array: AnyArray, transform: Transform | None = None, dim: int | None = None
    ) -> None:
        self.name = name
        self.array = array
        self.count = math.prod(array.shape[:-1])
        self.dim: int = array.shape[-1] if dim is None else dim
        self.resident = isinstance(array, DeviceArray)
        self.stride: int = array.shape[-1] if self.resident else self.dim
        self.columns: Buffer | None = None
        self._transform = transform

    def first_columns(self, dim: int) -> "Rows":
        return Rows(self.name, self.array, self._transform, dim)

    def parts(self, limits: Limits, most: int) -> list[range]:
        if not isinstance(self.array, DeviceArray) or not self.stride:
            return split(range(self.count), min(most, limits.chunk_words // max(self.stride, 1)))
        storage, words = location(self.array)
        page_starts = [ceil_div(distance, self.stride) for distance, _ in storage.spans(words)]
        return split_at([*page_starts, self.count], min(most, limits.page_words // self.stride))

    def stage(self, batch: Batch, rows: range) -> Chunk:
        if isinstance(self.array, DeviceArray):
            storage, words = location(self.array)
            span = storage.window(batch, words[rows.start * self.stride : rows.stop * self.stride])
        else:
            span = batch.scratch(len(rows) * self.stride)
            self.upload(batch, rows, span)
        return Chunk(span.buffer, span.offset, self.stride, len(rows), self.dim, columns=self.columns)

    def upload(self, batch: Batch, rows: range, target: Span) -> None:
        upload(batch, self.read, rows, self.stride, target)

    def read(self, rows: slice) -> Array:
        values = np.atleast_2d(self.array)[rows, : self.dim]
        return narrow(self.name, self._transform(values) if self._transform else values)


class BitRows(Rows):
    """A host array as truth values, which cross the bus 32 to a word."""

    def __init__(self, name: str, array: Array) -> None:
        super().__init__(name, array)
        self.stride = ceil_div(self.dim, 32)

    def stage(self, batch: Batch, rows: range) -> Chunk:
        return super().stage(batch, rows)._replace(bits=True)

    def read(self, rows: slice) -> Array:
        packed = np.packbits(np.atleast_2d(self.array)[rows] != 0, axis=1, bitorder="little")
        words = np.zeros((len(packed), self.stride), np.uint32)
        words.view(np.uint8)[:, : packed.shape[1]] = packed
        return words


def stage_values(batch: Batch, name: str, array: AnyArray, rows: range, columns: range) -> Span:
    """Give whole rows along an array's last axis, or some columns of one row, as one run of values."""
    length = array.shape[-1]
    if isinstance(array, DeviceArray):
        storage, words = location(array)
        return storage.window(
            batch, words[rows[0] * length + columns.start : rows[-1] * length + columns.stop]
        )
    span = batch.scratch(len(rows) * len(columns))
    if len(rows) == 1:
        row = array[np.unravel_index(rows[0], array.shape[:-1])][columns.start : columns.stop]
        upload(batch, lambda part: narrow(name, row[part]), range(len(row)), 1, span)
    else:
        matrix = array.reshape(-1, length)
        upload(batch, lambda part: narrow(name, matrix[part]), rows, length, span)
    return span


def refuse_non_finite(name: str, array: AnyArray) -> None:
    """Name the first row that holds NaN or inf. Kernels notice such a row; this finds it for the error."""
    if array.dtype.kind != "f":
        return
    matrix = array if array.ndim == 2 else np.asarray(array)[None]
    for part in split(range(len(matrix)), _CHECKED_VALUES // max(matrix.shape[1], 1)):
        finite = np.isfinite(np.asarray(matrix[part.start : part.stop])).all(axis=1)
        if not finite.all():
            raise ValueError(f"row {part[finite.argmin()]} of {name} holds NaN or inf")
