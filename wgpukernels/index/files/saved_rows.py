"""An index's rows in its file. `docs/files.md` describes the arrays."""

from dataclasses import replace

import numpy as np

from ...inputs.chunk import LONG_TRAILER
from ...inputs.float32_conversion import Shift, row_blocks
from ...metrics.spec import MetricSpec
from ...runtime.device import opened_device
from ...runtime.host import Array, in_blocks
from ..codecs.axes import MOST_AXES, WINDOW_ROWS, History, Trend
from ..codecs.table import Codec, Codecs
from ..storage.rounding import shift_of
from ..storage.row_access import encoded_rows, used_axes
from ..storage.stored import StoredRows
from ..storage.vectors import on_host
from .snapshots import Pieces, Saved, State

# The first formats with quantized rows, bits and finer copies, and with several axes.
_COMPRESSED_VERSION, _AXES_VERSION = 3, 4
_FLAG_BITS = 15  # of a trailer: see wgsl/lib/row_stats.wgsl
_TREND_SUMS = len(Trend._fields) - 1


def rows_state(stored: StoredRows, rows: Array, shift: Shift | None) -> State:
    """Give the settings and arrays of the rows with these ascending numbers."""
    codec, finer, is_named = stored.codecs
    arrays: dict[str, Array | Pieces] = {
        "vectors": encoded_rows(stored, rows),
        "shift": shift.origin if shift else np.zeros(stored.dim),
    }
    settings: dict[str, object] = {"storage": codec.name, "named_storage": int(is_named)}
    if finer:
        settings["refine"], arrays["finer"] = finer.name, encoded_rows(stored.finest(), rows)
    if finer or codec.encoding.is_verbatim:
        settings["format_version"] = _COMPRESSED_VERSION
    if stored.rotation and stored.history:
        axes, history = stored.rotation.axes, stored.history
        arrays["first_rows"], arrays["last_rows"] = history.first_among(rows), history.last_rows
        arrays["trend"] = np.hstack(history.trend)
        if len(axes) > 1:
            settings["format_version"], arrays["axes"] = _AXES_VERSION, axes
        else:
            arrays["axis"] = axes[0]
    return State(settings, arrays)


def saved_codecs(saved: Saved, metric: MetricSpec) -> Codecs:
    refine = saved.setting("refine", str) if saved.has("refine") else None
    stored, finer, _ = Codecs.named(metric, saved.setting("storage", str), refine)
    if stored.quantizes and saved.has_array("axes"):
        stored = stored.with_trailer(LONG_TRAILER)
    return Codecs(stored, finer, saved.has("named_storage") and bool(saved.setting("named_storage", int)))


def saved_shift(saved: Saved, dim: int, metric: MetricSpec) -> Shift | None:
    """Check it now. A bad shift would make every search fail with an error that blames the query."""
    origin = saved.array("shift", np.number, (dim,))
    if origin.dtype.kind not in "iuf" or not np.isfinite(origin).all():
        raise ValueError("its array 'shift' must hold finite real numbers")
    if origin.any() and metric.invariance != "translation":
        raise ValueError("it has a shift, which only a Euclidean index can have")
    return shift_of(origin)


def loaded(empty: StoredRows, vectors: Array, saved: Saved | None = None) -> StoredRows:
    """Keep encoded vectors on the host, and open no device. `saved` has what else their storage needs."""
    assert empty.host
    device, dim = opened_device(), empty.dim
    limits = device.limits if device else None
    if empty.codec.encoding.is_verbatim and len(vectors):
        _check_words(empty, vectors)
    rows = on_host(empty, device, empty.host.holding(vectors, limits))
    if saved and rows.finer:
        finer = saved.array("finer", rows.finer.codec.empty(dim).dtype, (len(vectors), dim))
        rows.finer = rows.finer.holding(finer, limits)
    if saved and rows.rotation:
        rows.rotation = replace(rows.rotation, axes=_saved_axes(saved, dim))
        rows.history = _saved_history(saved, rows)
    return rows


def row_peaks(codec: Codec, vectors: Array, dim: int) -> Array:
    """Give the largest magnitude in each encoded row, unless the rows are codes or bits."""
    peaks = np.zeros(len(vectors), np.promote_types(codec.dtype, np.float32))

    def measure(rows: slice) -> None:
        block = codec.decode(vectors[rows], dim)
        peaks[rows] = np.maximum(block.max(axis=1), -block.min(axis=1))

    if vectors.size and not codec.encoding.is_verbatim:
        in_blocks(measure, vectors)
    return peaks


def _saved_axes(saved: Saved, dim: int) -> Array:
    name, shape = ("axes", (MOST_AXES, dim)) if saved.has_array("axes") else ("axis", (dim,))
    axes = np.array(saved.array(name, np.float32, shape), ndmin=2)
    with np.errstate(all="ignore"):
        norms = np.linalg.norm(axes.astype(np.float64), axis=1)
    if (bad := norms[~((norms == 0) | (np.abs(norms - 1) < 1e-5))]).size:
        raise ValueError(f"its array {name!r} has norm {bad[0]:.6g}, not 1")
    return axes


def _saved_history(saved: Saved, rows: StoredRows) -> History:
    assert rows.rotation
    dim, history = rows.dim, History.empty(rows.dim)
    if not saved.has_array("trend"):  # the last rows' trailers tell what is usual
        trailers = encoded_rows(rows, np.arange(rows.count)[-WINDOW_ROWS:]).whole()[:, -2:].view(np.float32)
        along, square = trailers.astype(np.float64).T
        squares = np.maximum(1 - along**2, 0) * (square > 0) if rows.rotation.by_direction else square
        return history._replace(
            trend=history.trend._replace(usual_square=squares.sum() / max(len(squares), 1))
        )
    first_rows, last_rows = (
        saved.array(name, np.float32, (None, dim)).copy() for name in ("first_rows", "last_rows")
    )
    sums = saved.array("trend", np.float64, (dim + _TREND_SUMS,))
    is_finite = all(np.isfinite(each).all() for each in (first_rows, last_rows, sums[:-1]))
    if (
        not (is_finite and (sums[dim:] >= 0).all() and last_rows.any(axis=1).all())
        or len(first_rows) > rows.count
    ):
        raise ValueError("its arrays 'first_rows', 'last_rows' and 'trend' hold what no index writes")
    return History(
        first_rows, last_rows, Trend(sums[:dim].copy(), *sums[dim:].tolist()), len(used_axes(rows))
    )


def _check_words(empty: StoredRows, vectors: Array) -> None:
    """No kernel checks rows that are copied word for word."""
    for block in row_blocks(vectors):
        if empty.codec.quantizes:
            trailers = block[:, -empty.codec.encoding.trailer_words :]
            floats = np.hstack([trailers, trailers[:, 4:] << 16]).view(np.float32)
            if (trailers[:, 0] & _FLAG_BITS).any() or not np.isfinite(floats).all():
                raise ValueError("a row of its array 'vectors' has a scale that no index writes")
        elif empty.codec.decode(block[:, -1:], 32)[:, (empty.dim - 1) % 32 + 1 :].any():
            raise ValueError(f"a row of its array 'vectors' has more than {empty.dim} bits")
