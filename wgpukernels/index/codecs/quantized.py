"""The codec of "int8", "int4" and "int1": rows are rotated, and then rounded to a few bits a value.

Its state is a `Rotation`, with the axes that it has learnt, and the `History` from which it learns more.
"""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from ...inputs.arrays import AnyArray
from ...inputs.chunk import LONG_TRAILER, SHORT_TRAILER, Chunk
from ...inputs.float32_conversion import Shift, row_blocks
from ...inputs.rows import Rows, RowSource
from ...metrics.formula import CODE_BYTES
from ...metrics.resolution import estimated
from ...metrics.spec import MetricSpec
from ...runtime.host import Array
from ...runtime.memory.buffers import Span
from ...runtime.submit.launcher import Batch
from ...tiles.packing import RIGHT, pack
from ..files.snapshots import Saved, State
from ..storage.row_access import encoded_rows, encoded_runs, reaches
from ..storage.stored import StoredRows
from .axes import FIRST_ROWS, MOST_AXES, WINDOW_ROWS, History, Sample, Trend, as_axis
from .base import COMPRESSED_VERSION, PLAIN_FLOATS, Codec, PackedCodec, Targets, write_records
from .rotation import CrossedRows, RotatedRows, Rotation

# How much of an addition is read: for the first axis, and to see whether a later one needs another.
_SAMPLED_VALUES, _LATER_SAMPLED_ROWS = 1 << 20, 100
_AXES_VERSION = 4  # the first file format with several axes
_FLAG_BITS = 15  # of a trailer: see wgsl/lib/row_stats.wgsl
_TREND_SUMS = len(Trend._fields) - 1

# These stand in until `untrained` is told the rows' width.
_NO_ROTATION, _NO_HISTORY = Rotation(np.zeros((1, 0), np.float32), 0, False), History.empty(0)


@dataclass(frozen=True, eq=False)
class QuantizedCodec(PackedCodec):
    """A record is a row's codes and then its trailer, which `wgsl/metrics/lib/estimates.wgsl` describes."""

    ENCODES_ON_HOST: ClassVar[bool] = False
    TAKES_ANY_SCALE: ClassVar[bool] = False
    number_codec = PLAIN_FLOATS

    rotation: Rotation = _NO_ROTATION
    history: History = _NO_HISTORY

    def decode(self, encoded: Array, dim: int) -> Array:
        """Undo `wgsl/lib/encodings/codes.wgsl`, each row's step, and the rotation."""
        bits, end = self.encoding.bits, encoded.shape[1] - self.encoding.trailer_words
        codes, trailers = encoded[:, :end, None], encoded[:, end : end + SHORT_TRAILER].view(np.float32)
        kept, middle = (np.uint32(0x01010101 * byte) for byte in (0xFF00 >> bits & 0xFF, 0x80 >> bits))
        planes = codes << np.arange(0, 8, bits, dtype=np.uint32) & kept | middle
        values = np.ascontiguousarray(planes).view(np.int8).reshape(len(encoded), end * 32 // bits)
        return self.rotation.undone(values * trailers[:, :1], trailers)

    def correct(self, decoded: Array, numbers: Array) -> None:
        unrounded = self.history.first_among(numbers)
        decoded[: len(unrounded)] = unrounded

    def working_words(self, dim: int) -> int:
        return self.rotation.row_words

    def store(self, batch: Batch, rows: Chunk, targets: Targets, stride: int) -> tuple[Chunk, Span | None]:
        encoding, peaks = self.encoding, None
        if rows.encoding != encoding:
            rotated, peaks = self.rotation.apply(batch, rows)
            form = CODE_BYTES._replace(
                per_word=encoding.per_word,
                stats_type=encoding.trailer_type,
                stats_words=encoding.trailer_words,
            )
            words = encoding.words(rotated.dim)
            codes = pack(batch, rotated, form, panel=1, depth=words, side=RIGHT).values
            rows = Chunk(codes, 0, words, rows.rows, rotated.dim, encoding)
        write_records(batch, rows, targets, stride)
        return rows, peaks

    def metric(self, named: MetricSpec, dim: int, *, refined: bool, wide_queries: bool) -> MetricSpec:
        return estimated(named, self.encoding, bounded=not refined)  # refining must see the whole error

    def queries(self, given: Rows) -> Rows:
        return RotatedRows(given, self.rotation)

    def untrained(self, dim: int, *, by_direction: bool) -> Self:
        rotation = Rotation(np.zeros((1, dim), np.float32), self.encoding.width(dim), by_direction)
        return replace(self, rotation=rotation, history=History.empty(dim))

    def trained(self, stored: StoredRows, new: AnyArray, shift: Shift | None) -> Self:
        rows = Rows("x", np.asarray(new) if shift else new, shift)
        has_all_as_they_came = len(self.history.first_rows) == stored.count
        axes, history = self._first_axis(rows) if has_all_as_they_came else self._later_axes(stored, rows)
        rotation = self.rotation if axes is self.rotation.axes else replace(self.rotation, axes=axes)
        encoding = self.encoding._replace(trailer_words=LONG_TRAILER if len(axes) > 1 else SHORT_TRAILER)
        return replace(self, encoding=encoding, rotation=rotation, history=history)

    def _first_axis(self, new: Rows) -> tuple[Array, History]:
        first_rows, some = self.history.first_rows, new.sample(max(_SAMPLED_VALUES // new.dim, FIRST_ROWS))
        if new.count < FIRST_ROWS:
            some = np.vstack([first_rows, some])
            first_rows = some if len(some) < FIRST_ROWS else first_rows
        sample = Sample.of(some, len(some), by_direction=self.rotation.by_direction)
        axes = as_axis(sample.units.sum(axis=0))[None]
        return axes, self.history._replace(first_rows=first_rows).restarted(sample, axes, 1)

    def _later_axes(self, stored: StoredRows, new: Rows) -> tuple[Array, History]:
        """Add an axis if the new rows need one, in a place that no stored row refers to."""
        axes, by_direction = self.rotation.axes, self.rotation.by_direction
        sample = Sample.of(new.sample(_LATER_SAMPLED_ROWS), new.count, by_direction=by_direction)
        history, axis = self.history.following(sample, axes, stored.count)
        if axis is None:
            return axes, history
        if not (axes.any() or reaches(stored, math.ulp(0))):  # rows of zeros suit any axis
            return axis[None], history.restarted(sample, axis[None], 1)
        used = self._used_axes(stored)
        if len(used) < MOST_AXES:
            kept, axes = axes[used], np.zeros((MOST_AXES, new.dim), np.float32)
            axes[used], axes[np.setdiff1d(np.arange(MOST_AXES), used)[0]] = kept, axis
        return axes, history.restarted(sample, axes, min(len(used) + 1, MOST_AXES))

    def _used_axes(self, stored: StoredRows) -> Array:
        """Give the numbers of the axes that some stored row refers to."""
        if len(self.rotation.axes) == 1:
            return np.arange(1)
        is_used = np.zeros(len(self.rotation.axes), bool)
        for _, encoded in encoded_runs(stored, np.arange(stored.count)):
            is_used[self.rotation.own_axes(encoded[:, -LONG_TRAILER:])] = True
        return np.flatnonzero(is_used)

    def reads_records_of(self, earlier: Codec) -> bool:
        is_same = isinstance(earlier, QuantizedCodec) and self.rotation is earlier.rotation
        return is_same and self.encoding == earlier.encoding

    def converted(self, stored: StoredRows) -> RowSource | None:
        """With a further axis, the codes stay as they are, and only their trailers change."""
        if not stored.count or len(self.rotation.axes) == 1:
            return None
        codes = stored if stored.storage.is_intact or not stored.host else stored.host
        return CrossedRows(codes, self.rotation)

    def compacted(self, kept: StoredRows, numbers: Array) -> Self:
        first_rows, in_use = self.history.first_among(numbers), len(self._used_axes(kept))
        return replace(self, history=self.history._replace(first_rows=first_rows, axes_in_use=in_use))

    def state(self, numbers: Array) -> State:
        axes, history = self.rotation.axes, self.history
        arrays = {
            "first_rows": history.first_among(numbers),
            "last_rows": history.last_rows,
            "trend": np.hstack(history.trend),
        }
        if len(axes) > 1:
            return State({"format_version": _AXES_VERSION}, {**arrays, "axes": axes})
        return State({"format_version": COMPRESSED_VERSION}, {**arrays, "axis": axes[0]})

    def laid_out_as(self, saved: Saved) -> Self:
        words = LONG_TRAILER if saved.has_array("axes") else SHORT_TRAILER
        return replace(self, encoding=self.encoding._replace(trailer_words=words))

    def restored(self, stored: StoredRows, encoded: Array, saved: Saved) -> Self:
        for words in row_blocks(encoded):
            trailers = words[:, -self.encoding.trailer_words :]
            floats = np.hstack([trailers, trailers[:, 4:] << 16]).view(np.float32)
            if (trailers[:, 0] & _FLAG_BITS).any() or not np.isfinite(floats).all():
                raise ValueError("a row of its array 'vectors' has a scale that no index writes")
        codec = replace(self, rotation=replace(self.rotation, axes=_saved_axes(saved, stored.dim)))
        has_history = saved.has_array("trend")
        history = codec._saved_history(stored, saved) if has_history else codec._inferred_history(stored)
        return replace(codec, history=history)

    def _saved_history(self, stored: StoredRows, saved: Saved) -> History:
        dim = stored.dim
        first, last = (saved.array(name, np.float32, (None, dim)) for name in ("first_rows", "last_rows"))
        sums = saved.array("trend", np.float64, (dim + _TREND_SUMS,))
        is_finite = all(np.isfinite(each).all() for each in (first, last, sums[:-1]))
        is_possible = (sums[dim:] >= 0).all() and last.any(axis=1).all() and len(first) <= stored.count
        if not (is_finite and is_possible):
            raise ValueError("its arrays 'first_rows', 'last_rows' and 'trend' hold what no index writes")
        trend = Trend(sums[:dim].copy(), *sums[dim:].tolist())
        return History(first.copy(), last.copy(), trend, len(self._used_axes(stored)))

    def _inferred_history(self, stored: StoredRows) -> History:
        """For a file that has no history, tell what is usual from the trailers of its last rows."""
        trailers = encoded_rows(stored, np.arange(stored.count)[-WINDOW_ROWS:]).whole()[:, -2:]
        along, square = trailers.view(np.float32).astype(np.float64).T
        squares = np.maximum(1 - along**2, 0) * (square > 0) if self.rotation.by_direction else square
        trend = self.history.trend._replace(usual_square=squares.sum() / max(len(squares), 1))
        return self.history._replace(trend=trend)


def _saved_axes(saved: Saved, dim: int) -> Array:
    name, shape = ("axes", (MOST_AXES, dim)) if saved.has_array("axes") else ("axis", (dim,))
    axes = np.array(saved.array(name, np.float32, shape), ndmin=2)
    with np.errstate(all="ignore"):
        norms = np.linalg.norm(axes.astype(np.float64), axis=1)
    if (bad := norms[~((norms == 0) | (np.abs(norms - 1) < 1e-5))]).size:
        raise ValueError(f"its array {name!r} has norm {bad[0]:.6g}, not 1")
    return axes
