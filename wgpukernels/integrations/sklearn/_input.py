"""Reading an estimator's input."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_array, validate_data

from ...inputs.arrays import real_array
from ...inputs.foreign import host_array, looks_sparse, only_column

Array = NDArray[Any]

FLOATS = (np.float64, np.float32)  # any other dtype becomes the first


def validated(estimator: object, X: ArrayLike, **options: Any) -> Array:
    """Check `X` as scikit-learn does, after converting the forms that only we can read.

    A function has no `estimator`, and gives None.
    """
    check = check_array if estimator is None else partial(validate_data, estimator)
    if (column := only_column(X)) is not None and (values := host_array("X", column)).ndim > 1:
        # This is a column of embeddings, so its name must not be recorded as a feature's.
        X = values
    # A DataFrame goes through as it is, so that scikit-learn records its column names. Other dense input is
    # only made an array, so that the errors about its values are scikit-learn's own.
    if not hasattr(X, "columns") and not looks_sparse(X):
        X = host_array("X", X)
        X = real_array("X", X) if X.dtype.isbuiltin == 2 else X  # such as bfloat16
    try:
        rows: Array = check(X, **{"accept_sparse": "csr", **options})
    except ValueError:
        if hasattr(X, "columns"):
            # If a column of embeddings lies among others, this raises an error that says so. scikit-learn
            # would only pass on NumPy's.
            host_array("X", X)
        raise
    return rows
