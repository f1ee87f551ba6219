"""`Codec`: all that an index needs to know about a storage type.

A codec is a value, and it holds any state that it has learnt from the index's rows. Learning more gives a
new codec. `docs/recipes.md` shows how to add one.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np

from ...inputs.arrays import AnyArray, real_rows
from ...inputs.chunk import FLOAT32, Chunk, Encoding
from ...inputs.float32_conversion import Shift
from ...inputs.row_checks import ValueRange
from ...inputs.rows import EncodedRows, Rows, RowSource, rows_in
from ...metrics.formula import PLAIN
from ...metrics.spec import MetricSpec
from ...metrics.wide import widened
from ...runtime.device import Device
from ...runtime.host import Array, in_blocks
from ...runtime.limits import ceil_div, round_up
from ...runtime.memory.buffers import Buffer, Span
from ...runtime.memory.cache import DeviceCache
from ...runtime.memory.storage import upload_table
from ...runtime.shaders.templates import kernel
from ...runtime.submit.launcher import VALUE_TERMS, Batch
from ...tiles.packing import prepare
from ..files.snapshots import Saved, State

if TYPE_CHECKING:
    from ..storage.stored import StoredRows

# The first file format with rows of bits or codes, and with finer copies.
COMPRESSED_VERSION = 3
_ANY_VALUE = ValueRange(0, math.inf, math.inf)
_ROWS_PER_GROUP = 32
_MOST_PADDING = 512  # values after a row's last, in a record

# Where some records go: spans of pages, each with its first word counted from the first record.
Targets = Iterable[tuple[int, Span]]


@dataclass(frozen=True, eq=False)
class Codec:
    """Stores each value as a number of its own, which the host and the device round alike.

    As it stands it serves NumPy's float types. A subclass overrides only what it does otherwise.
    """

    ENCODES_ON_HOST: ClassVar[bool] = True  # or else the host's copy is downloaded from the device
    TAKES_ANY_SCALE: ClassVar[bool] = True  # or else rows whose squares leave float32's range are refused

    name: str
    encoding: Encoding  # how kernels read a row
    values: ValueRange = _ANY_VALUE
    epsilon: float = 2.0**-23  # the gap between neighbouring values, as a share of them
    oversample: int = 2  # the candidates that are first refined for each hit, by default
    column_state: Array | None = None  # float32 (dim, 1 to 4): for an encoding that `has_state`
    _uploaded: DeviceCache[Buffer] = field(default_factory=DeviceCache, init=False)

    # Rows on the host.

    @property
    def dtype(self) -> type[np.generic]:
        """The type of rows before they are encoded, and after they are decoded."""
        return np.float64 if self.encoding.is_wide else np.float32

    @property
    def number_codec(self) -> "Codec":
        """The codec whose `epsilon` decides whether wide rows need a shift: this one, or a float type."""
        return self

    def encode(self, rows: Array) -> Array:
        """Give rows of `dtype` as the host's copy and the file hold them, rounded as on the device."""
        return rows.astype(self.name, copy=False)

    def decode(self, encoded: Array, dim: int) -> Array:
        return encoded.astype(self.dtype, copy=False)

    def correct(self, decoded: Array, numbers: Array) -> None:
        """Overwrite any decoded rows, given their ascending numbers, of which the state has an exact copy."""

    def empty(self, dim: int) -> Array:
        """Give no rows, in the shape and dtype of encoded ones."""
        return self.encode(np.empty((0, dim), np.float32))

    def rounded(self, rows: Array) -> Array:
        """Give real rows as they would be stored. It needs `ENCODES_ON_HOST`."""
        return self.decode(self.encode(rows.astype(self.dtype, copy=False)), rows.shape[1])

    def peaks(self, encoded: Array, dim: int) -> Array:
        """Give the largest magnitude in each encoded row, for checking a file."""
        peaks = np.zeros(len(encoded), self.dtype)

        def measure(rows: slice) -> None:
            values = self.decode(encoded[rows], dim)
            peaks[rows] = np.maximum(values.max(axis=1), -values.min(axis=1))

        if encoded.size:
            in_blocks(measure, encoded)
        return peaks

    # Rows on their way to the device, and back.

    def checked(self, name: str, array: AnyArray, dim: int) -> AnyArray:
        """Refuse a user's rows or queries unless they suit an index of this width."""
        return real_rows(name, array, dim)

    def new_rows(self, vectors: AnyArray, dim: int, shift: Shift | None) -> Rows:
        """Give checked rows as they go to the device, to be added."""
        on_host = shift or self.encoding.is_wide
        return rows_in(self.encoding)("x", np.asarray(vectors) if on_host else vectors, shift)

    def host_rows(self, encoded: Array, dim: int) -> Rows:
        """Give rows of the host's copy as they go to the device."""
        return rows_in(self.encoding)("the index", encoded, lambda some: self.decode(some, dim), dim=dim)

    def buffers(self, device: Device) -> dict[str, Buffer]:
        """Give what a kernel binds to encode or decode rows."""
        if (state := self.column_state) is None:
            return {}
        padding = (0, _MOST_PADDING), (0, 4 - state.shape[1])
        table = self._uploaded.get(device, lambda: upload_table(device, np.pad(state, padding)))
        return {"column_state": table}

    def working_words(self, dim: int) -> int:
        """Give the device memory that a row takes while it is being encoded."""
        return dim

    def store(self, batch: Batch, rows: Chunk, targets: Targets, stride: int) -> tuple[Chunk, Span | None]:
        """Write rows as records. Gives them in the form that `fetch` does, and their largest magnitudes."""
        peaks = batch.scratch(rows.rows)
        write_records(batch, rows, targets, stride, (self, peaks))
        return rows, peaks

    def fetch(self, batch: Batch, records: Chunk, dim: int) -> Span:
        """Copy the vectors out of some records, with no gaps. By default the device decodes them."""
        if self.encoding.is_wide:
            return _copied(batch, records, self.encoding.words(dim))
        return Span(prepare(batch, records, PLAIN, padded=False).buffer, 0, records.rows * dim)

    def from_words(self, words: Array) -> Array:
        """Give rows that were downloaded from `store` or `fetch` as the host's copy holds them."""
        return self.encode(words.view(self.dtype))

    # Scoring.

    def metric(self, named: MetricSpec, dim: int, *, refined: bool, wide_queries: bool) -> MetricSpec:
        """Give the metric as kernels compute it on these rows."""
        is_wide = (self.encoding.is_wide or wide_queries) and named.invariance == "translation"
        return widened(named, dim) if is_wide else named

    def queries(self, given: Rows) -> Rows:
        """Give queries in the form that `metric` compares with the stored rows."""
        return given

    def self_queries(self, metric: MetricSpec, dim: int) -> tuple[Encoding, int]:
        """Give the encoding and width in which stored rows serve as queries, while a graph is built."""
        return self.encoding if metric.is_wide else FLOAT32, round_up(dim, 4 * self.encoding.per_word)

    # Learnt state.

    def untrained(self, dim: int, *, by_direction: bool) -> Self:
        """Give the codec for a new index, which must be able to `encode` no rows.

        Its metric is `by_direction` if it ignores a row's length.
        """
        return self

    def trained(self, stored: "StoredRows", new: AnyArray, shift: Shift | None) -> Self:
        """Give the codec for the `stored` rows together with `new` ones, which are about to be added.

        `new` is one row or many, perhaps on the device, and not yet shifted or checked for NaN. One addition
        may call this more than once. Raise `ValueError` if the stored rows could not keep their values.
        """
        return self

    def reads_records_of(self, earlier: "Codec") -> bool:
        """Tell whether the records that an earlier codec wrote can stay as they are."""
        return self is earlier

    def converted(self, stored: "StoredRows") -> RowSource | None:
        """Give an earlier codec's records for this one to store. With None, the index decodes them for it."""
        return None

    def compacted(self, kept: "StoredRows", numbers: Array) -> Self:
        """Give the codec for the `kept` rows, which had these ascending numbers before."""
        return self

    # Files.

    def state(self, numbers: Array) -> State:
        """Give the settings and arrays to save beside the rows with these ascending numbers."""
        return State({}, {})

    def laid_out_as(self, saved: Saved) -> Self:
        """Give the codec with the `encoding` of a file's rows."""
        return self

    def restored(self, stored: "StoredRows", encoded: Array, saved: Saved) -> Self:
        """Give the codec with a file's `state`. Raise `ValueError` if that or its `encoded` rows are bad."""
        return self


PLAIN_FLOATS = Codec("float32", FLOAT32)


class PackedCodec(Codec):
    """Stores a row in a layout of its own, such as bits or codes. Once made, a record is only ever copied."""

    def encode(self, rows: Array) -> Array:
        return np.asarray(rows)

    def empty(self, dim: int) -> Array:
        return np.empty((0, self.encoding.words(dim)), np.uint32)

    def peaks(self, encoded: Array, dim: int) -> Array:
        return np.zeros(len(encoded), np.float32)

    def host_rows(self, encoded: Array, dim: int) -> Rows:
        return EncodedRows("the index", encoded, self.encoding, dim)

    def store(self, batch: Batch, rows: Chunk, targets: Targets, stride: int) -> tuple[Chunk, Span | None]:
        write_records(batch, rows, targets, stride)
        return rows, None

    def fetch(self, batch: Batch, records: Chunk, dim: int) -> Span:
        return _copied(batch, records, self.encoding.words(dim))

    def from_words(self, words: Array) -> Array:
        return words

    def self_queries(self, metric: MetricSpec, dim: int) -> tuple[Encoding, int]:
        return self.encoding, self.encoding.width(dim)

    def state(self, numbers: Array) -> State:
        return State({"format_version": COMPRESSED_VERSION}, {})


class Codecs(NamedTuple):
    """The codecs of one index: of its rows on the device, and of any finer copy on the host."""

    stored: Codec
    finer: Codec | None = None
    is_named: bool = False  # the user chose `stored`, and with it any rounding


def write_records(
    batch: Batch, chunk: Chunk, targets: Targets, stride: int, encoder: tuple[Codec, Span] | None = None
) -> None:
    """Copy rows word for word, by `wgsl/index/copy_rows.wgsl`.

    With an `encoder`, `store.wgsl` writes them in that codec, and their largest magnitudes in that span.
    """
    for start, target in targets:
        rows = range(start // stride, (start + target.words) // stride)
        buffers = {**chunk._replace(column_state=None).buffers, "stored": target.buffer}
        params = {**chunk.part(rows).params, "offset": target.offset, "stride": stride}
        if encoder:
            writer = kernel("index/store", format=chunk.format, encoding=encoder[0].encoding)
            buffers |= encoder[0].buffers(batch.device)
            buffers["peaks"], params["first_peak"] = encoder[1].buffer, rows.start
        else:
            writer, params["words"] = kernel("index/copy_rows", format=chunk.format), chunk.stride
        groups, group_terms = ceil_div(len(rows), _ROWS_PER_GROUP), _ROWS_PER_GROUP * stride * VALUE_TERMS
        batch.launch(writer, buffers, groups=groups, group_terms=group_terms, params=params)


def _copied(batch: Batch, records: Chunk, words: int) -> Span:
    span = batch.scratch(records.rows * words)
    write_records(batch, records, [(0, span)], words)
    return span
