"""Reading an estimator's input."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import validate_data

from ...inputs.arrays import real_array
from ...inputs.foreign import host_array, looks_sparse, only_column

Array = NDArray[Any]

FLOATS = (np.float64, np.float32)  # any other dtype becomes the first


def validated(estimator: object, X: ArrayLike, **options: Any) -> Array:
    if (column := only_column(X)) is not None and (values := host_array("X", column)).ndim > 1:
        X = values  # a column of embeddings, whose name is no feature's
    # scikit-learn must see a DataFrame for its column names, and words its own errors for the rest.
    if not hasattr(X, "columns") and not looks_sparse(X):
        X = host_array("X", X)
        X = real_array("X", X) if X.dtype.isbuiltin == 2 else X  # such as bfloat16
    try:
        rows: Array = validate_data(estimator, X, accept_sparse="csr", **options)
    except ValueError:
        if hasattr(X, "columns"):
            host_array("X", X)  # names embeddings among other columns, where scikit-learn gives NumPy's error
        raise
    return rows
