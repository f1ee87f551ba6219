"""What an index accepts."""

import numpy as np
from numpy.typing import DTypeLike

from ..inputs.float32_conversion import is_wide
from ..inputs.rows import Rows
from ..runtime.host import Array

_HALF_OVERFLOW = 65_520  # the least value that rounds to inf


def storage_name(storage: DTypeLike) -> str:
    name = getattr(storage, "__name__", str(storage))
    if name in ("float32", "float16"):
        return name
    raise ValueError(f"storage must be 'float32' or 'float16', got {storage!r}")


def check_rows(source: Rows, part: range, peaks: Array, metric: str, *, half: bool) -> None:
    """Refuse rows that cannot be stored. `peaks` are their largest magnitudes in float32."""
    for row in np.flatnonzero(~np.isfinite(peaks))[:1]:
        raise ValueError(f"row {part[row]} of {source.name} holds NaN or inf")
    for row in np.flatnonzero(half & (peaks >= _HALF_OVERFLOW))[:1]:
        raise ValueError(
            f"row {part[row]} of {source.name} holds a value of magnitude {peaks[row]:.6g}, past float16's "
            "65,504; scale it down or use storage='float32'"
        )
    if metric != "cosine":
        return
    faint = half & (peaks > 0) & (peaks < np.finfo(np.float16).smallest_normal)
    if is_wide(source.array):
        narrowed_away = np.flatnonzero(peaks < np.finfo(np.float32).smallest_normal)
        faint[narrowed_away] = np.atleast_2d(source.array)[part.start + narrowed_away].any(axis=1)
    for row in np.flatnonzero(faint)[:1]:
        raise ValueError(
            f"row {part[row]} of {source.name} is too small for {'float16' if half else 'float32'} to keep "
            "its direction; scale it up"
        )
