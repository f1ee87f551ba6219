"""An index's rows in its file. `docs/files.md` describes the arrays."""

import numpy as np

from ...inputs.float32_conversion import Shift
from ...metrics.spec import MetricSpec
from ...runtime.device import opened_device
from ...runtime.host import Array
from ..codecs.base import COMPRESSED_VERSION, Codecs
from ..codecs.table import codecs_for
from ..storage.row_access import encoded_rows
from ..storage.stored import StoredRows
from ..storage.vectors import on_host
from .snapshots import Pieces, Saved, State


def rows_state(stored: StoredRows, rows: Array, shift: Shift | None) -> State:
    """Give the settings and arrays of the rows with these ascending numbers."""
    codec, finer, is_named = stored.codecs
    arrays: dict[str, Array | Pieces] = {
        "vectors": encoded_rows(stored, rows),
        "shift": shift.origin if shift else np.zeros(stored.dim),
    }
    settings: dict[str, object] = {"storage": codec.name, "named_storage": int(is_named)}
    if finer:
        settings |= {"refine": finer.name, "format_version": COMPRESSED_VERSION}
        arrays["finer"] = encoded_rows(stored.finest(), rows)
    own = codec.state(rows)
    return State(settings | own.settings, {**arrays, **own.arrays})


def saved_codecs(saved: Saved, metric: MetricSpec) -> Codecs:
    refine = saved.setting("refine", str) if saved.has("refine") else None
    stored, finer, _ = codecs_for(metric, saved.setting("storage", str), refine)
    is_named = saved.has("named_storage") and bool(saved.setting("named_storage", int))
    return Codecs(stored.laid_out_as(saved), finer, is_named)


def saved_shift(saved: Saved, dim: int, metric: MetricSpec) -> Shift | None:
    """Read the shift. A bad one is refused here, or every search would fail and blame its query."""
    origin = saved.array("shift", np.number, (dim,))
    if origin.dtype.kind not in "iuf" or not np.isfinite(origin).all():
        raise ValueError("its array 'shift' must hold finite real numbers")
    if origin.any() and metric.invariance != "translation":
        raise ValueError("it has a shift, which only a Euclidean index can have")
    return Shift(origin) if origin.any() else None


def loaded(empty: StoredRows, vectors: Array, saved: Saved | None = None) -> StoredRows:
    """Keep encoded vectors on the host, and open no device. `saved` has what else their storage needs."""
    assert empty.host
    device, dim = opened_device(), empty.dim
    limits = device.limits if device else None
    rows = on_host(empty, device, host := empty.host.holding(vectors, limits))
    if saved and rows.finer:
        finer = saved.array("finer", rows.finer.codec.empty(dim).dtype, (len(vectors), dim))
        rows.finer = rows.finer.holding(finer, limits)
    if saved:
        rows.codec = host.codec = rows.codec.restored(rows, vectors, saved)
    return rows
