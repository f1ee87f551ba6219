"""The arithmetic of scikit-learn's `KMeans`. Its `fit` checks the rows, and picks the best start."""

import warnings
from typing import Any

import numpy as np
from sklearn.cluster._kmeans import _tolerance

import wgpukernels as wk

from ...inputs.sparse import is_sparse
from .checks import require, require_range


def seeds(original: Any, model: Any, X: Any, *, random_state: Any, sample_weight: Any, **_: Any) -> Any:
    require_range(X)
    # Draw as many numbers as scikit-learn would, so that the program's later draws stay the same.
    k = model.n_clusters
    seed = int(random_state.uniform(size=1 + (k - 1) * (2 + int(np.log(k))))[0] * 2**31)
    return _kmeans(X, k, sample_weight, max_iter=0, seed=seed).centers


def lloyd(
    original: Any,
    X: Any,
    sample_weight: Any,
    centers_init: Any,
    *,
    max_iter: int,
    verbose: Any,
    tol: float,
    n_threads: int,
) -> Any:
    require(not verbose, "verbose")
    require_range(X, centers_init)
    # scikit-learn has multiplied `tol` by the columns' mean variance already, and `kmeans` does so itself.
    relative = tol and float(tol / _tolerance(X, 1.0))
    fit = _kmeans(X, len(centers_init), sample_weight, init=centers_init, max_iter=max_iter, tol=relative)
    return np.asarray(fit.labels, np.int32), fit.inertia, fit.centers, fit.n_iter


def labels(
    original: Any, X: Any, sample_weight: Any, centers: Any, n_threads: int = 1, return_inertia: bool = True
) -> Any:
    require(X.dtype == centers.dtype, "rows of another dtype than the centres")
    require_range(X, centers)
    fit = _kmeans(X, len(centers), sample_weight, init=centers, max_iter=0)
    found = np.asarray(fit.labels, np.int32)
    return (found, fit.inertia) if return_inertia else found


def centre_distances(original: Any, model: Any, X: Any) -> Any:
    rows, centres = X if is_sparse(X) else np.asarray(X), model.cluster_centers_
    require_range(rows, centres)
    dtype = np.float32 if rows.dtype == centres.dtype == np.float32 else np.float64
    return wk.cdist(rows, centres, out=np.empty((rows.shape[0], len(centres)), dtype))


def _kmeans(rows: Any, k: int, weights: Any, **options: Any) -> wk.Clustering:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "only .* clusters")  # scikit-learn gives its own
        return wk.kmeans(rows, k, sample_weight=weights, **options)
