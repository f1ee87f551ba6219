"""Rows as the kernels read them: a chunk at a time, from the host or where they lie on the device."""

import copy
import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from ..runtime.array import DeviceArray, location
from ..runtime.device import Device
from ..runtime.host import Array
from ..runtime.limits import Limits, ceil_div, split
from ..runtime.memory.buffers import Buffer, Span
from ..runtime.memory.keeping import keepable_words
from ..runtime.memory.storage import Storage
from ..runtime.memory.transfer import upload
from ..runtime.submit.launcher import Batch
from .arrays import CHECKED_VALUES, AnyArray, narrow, refuse_non_finite
from .chunk import FLOAT32, FLOAT64, Chunk, Encoding

# Rewrites some rows of a host array before they are narrowed to float32. Several threads may call it at once.
Transform = Callable[[Array], Array]

_FLOAT32_MAX = float(np.finfo(np.float32).max)


class Partition(NamedTuple):
    """The shape of some rows, and where they must be cut into chunks."""

    dim: int
    bounds: list[int]  # from 0 to the number of rows; a chunk cannot cross one
    longest: int  # the most rows in a chunk
    resident: bool

    @property
    def rows(self) -> int:
        return self.bounds[-1]

    def parts(self, most: int) -> list[range]:
        """Cut the rows into runs of at most `most`, each of which can be staged."""
        most = min(most, self.longest)
        return [part for start, stop in pairwise(self.bounds) for part in split(range(start, stop), most)]


class RowSource(Protocol):
    count: int
    dim: int

    @property
    def ids(self) -> Storage | None:
        """The rows' int64 ids, if those are not their numbers."""

    def partition(self, limits: Limits) -> Partition: ...

    def stage(self, batch: Batch, rows: range) -> Chunk: ...


class Rows:
    """A checked 1-D or 2-D array as float32 rows.

    Only the first `columns` are read. A `transform` that changes their number must come with the new `dim`.
    """

    ids = None
    encoding = FLOAT32

    def __init__(
        self,
        name: str,
        array: AnyArray,
        transform: Transform | None = None,
        *,
        columns: int | None = None,
        dim: int | None = None,
    ) -> None:
        self.name = name
        self.array = array
        self._given = array  # which `only` and `kept` leave alone, so that errors name the user's own rows
        self.count = math.prod(array.shape[:-1])
        self._columns: int = array.shape[-1] if columns is None else columns
        self.dim = self._columns if dim is None else dim
        self.resident = isinstance(array, DeviceArray)
        self.stride: int = array.shape[-1] if self.resident else self.encoding.words(self.dim)
        self.weights: Buffer | None = None
        self.transform = transform

    def first_columns(self, columns: int) -> "Rows":
        if columns == self._columns:
            return self
        return type(self)(self.name, self.array, self.transform, columns=columns)

    def only(self, numbers: Array | range) -> "Rows":
        """Give the rows with these ascending numbers. They are copied, unless the numbers are a range."""
        if len(numbers) == self.count:
            return self
        some = copy.copy(self)
        key = slice(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers
        some.array, some.count = self.array[key], len(numbers)
        return some

    def kept(self, device: Device) -> "Rows":
        """Give the rows on the device if there is room, for a call that stages them many times.

        The result is only for staging, since its array holds encoded words.
        """
        words = self.count * self.stride
        if self.resident or not words or keepable_words(device, words) < words:
            return self
        storage, kept = Storage(device, words, self.stride, uploaded=True), copy.copy(self)
        storage.fill(self.read, self.count, self.stride)
        kept.array, kept.resident = DeviceArray(storage, 0, (self.count, self.stride), np.float32), True
        return kept

    def partition(self, limits: Limits) -> Partition:
        if not isinstance(self.array, DeviceArray) or not self.stride:
            # Wide rows get twice the room, so that they are cut, and searched, as float32 rows are.
            longest = min(
                limits.chunk_words // max(min(self.stride, self.dim), 1),
                limits.page_words // max(self.stride, 1),
            )
            return Partition(self.dim, [0, self.count], longest, self.resident)
        storage, words = location(self.array)
        page_ends = range(
            storage.page_words - words.start % storage.page_words, len(words), storage.page_words
        )
        bounds = [0, *[ceil_div(relative_start, self.stride) for relative_start in page_ends], self.count]
        return Partition(self.dim, bounds, limits.page_words // self.stride, True)

    def stage(self, batch: Batch, rows: range) -> Chunk:
        if isinstance(self.array, DeviceArray):
            storage, words = location(self.array)
            span = storage.window(batch, words[rows.start * self.stride : rows.stop * self.stride])
        else:
            span = batch.upload_target(len(rows) * self.stride)
            self.upload(batch, rows, span)
        return self.chunk_in(batch, span, len(rows))

    def chunk_in(self, batch: Batch, span: Span, rows: int) -> Chunk:
        """Give what kernels read of rows that have reached the device."""
        return Chunk(
            span.buffer, span.offset, self.stride, rows, self.dim, self.encoding, weights=self.weights
        )

    def refuse_bad_values(self) -> None:
        """Name the row that a kernel has flagged, if it is in the array that these rows came from."""
        refuse_non_finite(self.name, self._given)

    def upload(self, batch: Batch, rows: range, target: Span) -> None:
        upload(batch, self.read, rows, self.stride, target)

    def put(self, batch: Batch, target: Span) -> None:
        """Upload or copy all the rows to `target`, which no unsubmitted command may use."""
        if isinstance(self.array, DeviceArray):
            storage, words = location(self.array)
            batch.copy(storage.window(batch, words), target)
        else:
            self.upload(batch, range(self.count), target)

    def read(self, rows: slice) -> Array:
        return narrow(self.name, self._transformed(rows))

    def sample(self, most: int) -> Array:
        """Give evenly spaced rows on the host, as `read` does."""
        step = max(ceil_div(self.count, most), 1)
        if not self.resident:
            return self.read(slice(0, None, step))
        return np.atleast_2d(self.array[np.arange(0, self.count, step)] if step > 1 else self.array)

    def _transformed(self, rows: slice) -> Array:
        values = np.asarray(self.array)
        values = (values if values.ndim > 1 else values[None])[rows, : self._columns]
        if self.transform:
            shape, values = (len(values), self.dim), self.transform(values)
            if values.shape != shape:
                raise ValueError(
                    f"a transform gave rows of {self.name} the shape {values.shape}, not {shape}"
                )
        return values


class WideRows(Rows):
    """A host array as float64, so that kernels can take differences with no rounding."""

    encoding = FLOAT64
    checks_range = True  # off where results will show a value that float32 cannot hold

    def read(self, rows: slice) -> Array:
        values = self._transformed(rows)
        if self.checks_range or values.itemsize > 8:
            check_range(self.name, values)
        with np.errstate(under="ignore"):
            return values.astype(np.float64, copy=False)

    def refuse_out_of_range(self) -> None:
        for part in split(range(self.count), CHECKED_VALUES // max(self.dim, 1)):
            check_range(self.name, self._transformed(slice(part.start, part.stop)))


class LabelRows(Rows):
    """A host array as the 64-bit labels that its transform gives."""

    encoding = FLOAT64

    def read(self, rows: slice) -> Array:
        return self._transformed(rows)


class EncodedRows(Rows):
    """A host array of words that are in an encoding already."""

    def __init__(self, name: str, words: Array, encoding: Encoding, dim: int) -> None:
        self.encoding = encoding
        super().__init__(name, words, dim=encoding.width(dim))

    def read(self, rows: slice) -> Array:
        return np.asarray(self.array[rows])


def rows_in(encoding: Encoding) -> type[Rows]:
    """Give the class that keeps as much of a host array as this encoding can hold."""
    return WideRows if encoding.is_wide else Rows


def check_range(name: str, values: Array) -> None:
    """Refuse a finite value that float32 cannot hold, with no copy if there is none."""
    if not -_FLOAT32_MAX <= float(values.min(initial=0)) <= float(values.max(initial=0)) <= _FLOAT32_MAX:
        narrow(name, values)
