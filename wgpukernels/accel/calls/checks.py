"""Refusing input for which the GPU's answer would not be the original's."""

from typing import Any

import numpy as np

from ...inputs.sparse import is_sparse
from ..costs import Lacking

# If the largest magnitude is between these, sums of squares stay well inside float32's range.
_SMALLEST, _LARGEST = 1e-12, 1e15
# scikit-learn's trees define "braycurtis" in another way than SciPy, and its searches leave NaN in
# "correlation" and the boolean metrics. These mean the same in all of its code, and in ours.
_SEARCH_METRICS = {
    *("euclidean", "l2", "sqeuclidean", "manhattan", "cityblock", "l1", "chebyshev", "infinity"),
    *("minkowski", "p", "seuclidean", "mahalanobis", "cosine", "haversine", "canberra", "hamming", "jaccard"),
}


def require(condition: object, lacking: str) -> None:
    if not condition:
        raise Lacking(lacking)


def require_search_metric(metric: object) -> None:
    require(isinstance(metric, str) and metric in _SEARCH_METRICS, f"metric={metric!r}")


def require_range(*arrays: Any) -> None:
    """Refuse NaN, inf, and numbers so large or so small that only float64 can work with them."""
    for array in arrays:
        values = array.data if is_sparse(array) else np.asarray(array)
        require(values.dtype.kind in "biuf", f"values of type {values.dtype}")
        largest = max(float(values.max(initial=0)), -float(values.min(initial=0)))
        require(not largest or _SMALLEST < largest < _LARGEST, f"the range for a value of {largest:.3g}")
