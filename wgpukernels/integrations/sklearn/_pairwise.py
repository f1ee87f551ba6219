"""scikit-learn's functions of all pairs of rows."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import metrics
from sklearn.utils import check_consistent_length, check_random_state, check_scalar, column_or_1d

from ... import DeviceArray, Metric, cdist
from ... import silhouette_samples as silhouettes
from ...inputs.sparse import is_sparse
from ._input import Array, validated
from ._metrics import comparable, effective_metric


def pairwise_distances(
    X: ArrayLike,
    Y: ArrayLike | None = None,
    metric: str | Metric = "euclidean",
    *,
    n_jobs: int | None = None,
    ensure_all_finite: bool | str = True,
    **kwds: Any,
) -> Array:
    """Compute all the distances between rows, as a replacement for `sklearn.metrics.pairwise_distances`.

    Parameters
    ----------
    X : array_like or sparse matrix, (n, d)
    Y : array_like or sparse matrix, (m, d), optional
        By default it is `X`.
    metric : str or Metric
        One of those of `wgpukernels.cdist`, or "precomputed".
    n_jobs
        It has no effect.
    ensure_all_finite : bool or "allow-nan"
        Whether NaN and inf are refused.
    **kwds
        The metric's options, such as `p` or `w`.

    Returns
    -------
    ndarray, (n, m)
        It is float32 if the rows are, and otherwise float64.

    Examples
    --------
    >>> from wgpukernels.integrations.sklearn import pairwise_distances
    >>> pairwise_distances([[0, 0], [3, 4]]).tolist()
    [[0.0, 5.0], [5.0, 0.0]]
    """
    if metric == "precomputed":
        return np.asarray(metrics.pairwise_distances(X, Y, metric, ensure_all_finite=ensure_all_finite))
    is_square = Y is None or Y is X
    metric, options = effective_metric(metric, kwds, from_rows=is_square)
    left = validated(None, X, ensure_all_finite=ensure_all_finite)
    right = left if is_square or Y is None else validated(None, Y, ensure_all_finite=ensure_all_finite)
    if is_square and metric in ("seuclidean", "mahalanobis") and not options.keys() & {"V", "VI"}:
        # `cdist` would estimate these from both operands together, and so count each row twice.
        options |= (
            {"V": left.var(axis=0, ddof=1, dtype=np.float64)}
            if metric == "seuclidean"
            else {"VI": np.linalg.inv(np.atleast_2d(np.cov(left.T)))}
        )
    out = np.empty(
        (left.shape[0], right.shape[0]), np.float32 if left.dtype == right.dtype == np.float32 else np.float64
    )
    cdist(comparable(left, metric), comparable(right, metric), metric, out=out, **options)
    if metric == "cosine":  # scikit-learn puts a zero row at distance 1 from any other
        out[_are_zero(left)] = out[:, _are_zero(right)] = 1
    if is_square and metric != "dot" and not isinstance(metric, Metric):
        np.fill_diagonal(out, 0)
    return out


def _are_zero(rows: Any) -> Array:
    return np.asarray((rows != 0).sum(axis=1) == 0 if is_sparse(rows) else ~rows.any(axis=1)).ravel()


def silhouette_samples(
    X: ArrayLike, labels: ArrayLike, *, metric: str | Metric = "euclidean", **kwds: Any
) -> Array:
    """Score how well each row fits its cluster, as a replacement for `sklearn.metrics.silhouette_samples`.

    Parameters
    ----------
    X : array_like or sparse matrix, (n, d)
    labels : array_like, (n,)
        Each row's cluster.
    metric, **kwds
        As in `pairwise_distances`.

    Returns
    -------
    ndarray, (n,)
        From -1 to 1. It is float32 if the rows are, and otherwise float64.

    Examples
    --------
    >>> from wgpukernels.integrations.sklearn import silhouette_samples
    >>> silhouette_samples([[0], [1], [4], [8]], [0, 0, 1, 2]).round(2).tolist()
    [0.75, 0.67, 0.0, 0.0]
    """
    clusters = column_or_1d(np.asarray(labels) if isinstance(labels, DeviceArray) else labels)
    if metric == "precomputed":
        return np.asarray(metrics.silhouette_samples(X, clusters, metric=metric))
    metric, options = effective_metric(
        metric, {name: it for name, it in kwds.items() if name != "n_jobs"}, from_rows=True
    )
    # The library checks the values itself, and rows that are on the device can stay there.
    is_resident = isinstance(X, DeviceArray) and metric != "dice"
    rows: Any = X if is_resident else validated(None, X, ensure_all_finite=metric == "dice")
    check_consistent_length(range(rows.shape[0]), clusters)
    if not 1 < (count := len(np.unique(clusters))) < len(clusters):
        raise ValueError(f"Number of labels is {count}. Valid values are 2 to n_samples - 1 (inclusive)")
    scores = silhouettes(comparable(rows, metric), clusters, metric, **options)
    return np.asarray(scores, np.float32 if rows.dtype == np.float32 else np.float64)


def silhouette_score(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    metric: str | Metric = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    **kwds: Any,
) -> float:
    """Score a clustering by its mean silhouette, as a replacement for `sklearn.metrics.silhouette_score`.

    Parameters
    ----------
    X, labels, metric, **kwds
        As in `silhouette_samples`.
    sample_size : int, optional
        Use only this many rows, drawn at random.
    random_state : int or RandomState, optional
        It draws the same rows as in scikit-learn.

    Returns
    -------
    float
        From -1 to 1, where higher is better.

    Examples
    --------
    >>> from wgpukernels.integrations.sklearn import silhouette_score
    >>> round(silhouette_score([[0], [1], [9], [10]], [0, 0, 1, 1]), 2)
    0.89
    """
    if sample_size is not None:
        check_scalar(sample_size, "sample_size", Integral, min_val=1)
        rows, clusters = validated(None, X), column_or_1d(np.asarray(labels))
        check_consistent_length(rows, clusters)
        drawn = check_random_state(random_state).permutation(len(clusters))[:sample_size]
        X, labels = rows[drawn][:, drawn] if metric == "precomputed" else rows[drawn], clusters[drawn]
    return float(silhouette_samples(X, labels, metric=metric, **kwds).mean(dtype=np.float64))
