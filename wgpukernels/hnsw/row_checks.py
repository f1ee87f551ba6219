"""The values that a walk can measure without rescaling them."""

from collections.abc import Callable

import numpy as np

from ..neighbors.metrics import MAX_MAGNITUDE, MIN_PEAK
from ..runtime.host import Array

# A unit query's products with such a row, and the row's inverse norm, stay clear of float32's ends.
_COSINE_RANGE = 2.0**100


def check_peaks(peaks: Array, metric: str, row_name: Callable[[int], str], *, first: bool) -> None:
    """`peaks` are the rows' largest magnitudes, and `first` says that the index has no larger ones."""
    limit = _COSINE_RANGE if metric == "cosine" else MAX_MAGNITUDE
    for row in np.flatnonzero(~np.isfinite(peaks))[:1]:
        raise ValueError(f"{row_name(row)} holds NaN or inf")
    for row in np.flatnonzero(peaks >= limit)[:1]:
        raise ValueError(f"{row_name(row)} holds {peaks[row]:.3g}; values must be below {limit:.0e}")
    if metric == "cosine":
        for row in np.flatnonzero((peaks > 0) & (peaks < 1 / limit))[:1]:
            raise ValueError(f"{row_name(row)} has no value of {1 / limit:.0e} or more; scale it up")
    if metric == "euclidean" and first and 0 < peaks.max() < MIN_PEAK:
        raise ValueError(
            f"{row_name(int(peaks.argmax()))} has the largest value, {peaks.max():.3g}, "
            "which is too small to square in float32"
        )
