"""An index's rows in its file. `docs/files.md` describes the arrays."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..inputs.float32_conversion import Shift, row_blocks
from ..inputs.rows import Rows
from ..runtime.host import Array
from .blocks import SavedArray
from .files import Pieces, Saved, State
from .row_access import encoded_rows
from .shift import origin_of
from .stored import StoredRows
from .vectors import appended

# The first format with quantized rows, bits and finer copies.
_COMPRESSED_VERSION = 3
_FLAG_BITS = 15  # of a trailer: see wgsl/lib/row_stats.wgsl


def rows_state(stored: StoredRows, rows: Array, shift: Shift | None) -> State:
    """Give the settings and arrays of the rows with these ascending numbers."""
    codec, finer = stored.codecs
    arrays: dict[str, Array | Pieces] = {
        "vectors": encoded_rows(stored, rows),
        "shift": origin_of(shift, stored.dim),
    }
    settings: dict[str, object] = {"storage": codec.name}
    if finer:
        settings["refine"], arrays["finer"] = finer.name, encoded_rows(stored.finest(), rows)
    if stored.rotation:
        arrays["axis"] = stored.rotation.axis
    if finer or codec.encoding.is_verbatim:
        settings["format_version"] = _COMPRESSED_VERSION
    return State(settings, arrays)


def saved_storage(saved: Saved) -> dict[str, str]:
    """Give the arguments `storage` and any `refine`."""
    names = ("storage", "refine") if saved.has("refine") else ("storage",)
    return {name: saved.setting(name, str) for name in names}


def loaded(
    empty: StoredRows,
    vectors: Array,
    ids: Array,
    saved: Saved | None = None,
    check: Callable[[Rows, range, Array], None] | None = None,
) -> StoredRows:
    """Upload encoded vectors. `saved` has what else their storage needs."""
    dim, limits, finer, rotation = empty.dim, empty.storage.device.limits, empty.finer, empty.rotation
    if empty.codec.encoding.is_verbatim and len(vectors):
        _check_words(empty, vectors)
    if saved and rotation:
        rotation = replace(rotation, axis=_checked_axis(saved.array("axis", np.float32, (dim,))))
    if saved and finer:
        finer = finer.holding(saved.array("finer", finer.codec.empty(dim).dtype, (len(ids), dim)), limits)
    in_file = empty.host.holding(vectors, limits) if empty.host and isinstance(vectors, SavedArray) else None
    source = empty.codec.rows("vectors", np.asarray(vectors), dim)
    start = replace(empty, host=None if in_file else empty.host, finer=None, rotation=rotation)
    rows = appended(start, source, ids, check and (lambda part, peaks: check(source, part, peaks)))
    return replace(rows, host=in_file or rows.host, finer=finer)


def _checked_axis(axis: Array) -> Array:
    with np.errstate(all="ignore"):
        norm = np.linalg.norm(axis.astype(np.float64))
    if not (norm == 0 or abs(norm - 1) < 1e-5):
        raise ValueError(f"its array 'axis' has norm {norm:.6g}, not 1")
    return axis.copy()


def _check_words(empty: StoredRows, vectors: Array) -> None:
    """No kernel checks rows that are copied word for word."""
    for block in row_blocks(vectors):
        if empty.codec.quantizes:
            if (block[:, -4] & _FLAG_BITS).any() or not np.isfinite(block[:, -4:].view(np.float32)).all():
                raise ValueError("a row of its array 'vectors' has a scale that no index writes")
        elif empty.codec.decode(block[:, -1:], 32)[:, (empty.dim - 1) % 32 + 1 :].any():
            raise ValueError(f"a row of its array 'vectors' has more than {empty.dim} bits")
