"""scikit-learn's `DBSCAN` estimator, running on `dbscan`."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import cluster
from sklearn.utils.validation import _check_sample_weight, check_is_fitted

from ... import dbscan, knn, radius_search
from ._input import Array, validated
from ._metrics import comparable, effective_metric


class DBSCAN(cluster.DBSCAN):  # type: ignore[misc]
    """Find dense regions on the GPU, as a replacement for `sklearn.cluster.DBSCAN`.

    Parameters
    ----------
    eps, min_samples
        As in `wgpukernels.dbscan`.
    metric, metric_params, p
        As in `NearestNeighbors`. "precomputed" leaves no distance to compute, and runs scikit-learn's code.
    algorithm, leaf_size, n_jobs
        They have no effect.

    Attributes
    ----------
    labels_ : int64 ndarray, (n,)
        Each row's cluster, or -1 for noise.
    core_sample_indices_, components_
        The numbers of the core rows, and a copy of those rows.

    Examples
    --------
    >>> from wgpukernels.integrations.sklearn import DBSCAN
    >>> DBSCAN(eps=1, min_samples=2).fit_predict([[0], [1], [9], [20], [21]]).tolist()
    [0, 0, -1, 1, 1]
    """

    _parameter_constraints = cluster.DBSCAN._parameter_constraints | {"metric": "no_validation"}

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the clusters in `X`.

        Parameters
        ----------
        X : array_like or sparse matrix, (n, d)
        y : ignored
        sample_weight : array_like, (n,), optional
            How many rows each one counts as.

        Returns
        -------
        DBSCAN
            This estimator.

        Examples
        --------
        >>> from wgpukernels.integrations.sklearn import DBSCAN
        >>> DBSCAN().fit([[0], [9]], sample_weight=[1, 5]).labels_.tolist()
        [-1, 0]
        """
        if self.metric == "precomputed":
            super().fit(X, sample_weight=sample_weight)
            return self
        self._validate_params()
        rows, (metric, options) = validated(self, X), self._effective_metric()
        if sample_weight is not None:
            sample_weight = _check_sample_weight(sample_weight, rows, dtype=np.float64)
        fit = dbscan(
            comparable(rows, metric),
            self.eps,
            self.min_samples,
            metric,
            sample_weight=sample_weight,
            **options,
        )
        self.labels_, self.core_sample_indices_ = np.asarray(fit.labels), np.flatnonzero(fit.core)
        self.components_ = rows[self.core_sample_indices_]
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Label new rows by their nearest core rows, if those are within `eps`. BERTopic calls this.

        Parameters
        ----------
        X : array_like or sparse matrix, (m, d)

        Returns
        -------
        int64 ndarray, (m,)

        Examples
        --------
        >>> from wgpukernels.integrations.sklearn import DBSCAN
        >>> DBSCAN(eps=1, min_samples=2).fit([[0], [1], [9]]).predict([[1.5], [9]]).tolist()
        [0, -1]
        """
        check_is_fitted(self)
        (metric, options), queries = self._effective_metric(), validated(self, X, reset=False)
        rows, cores = comparable(queries, metric), comparable(self.components_, metric)
        distances, ids = (np.asarray(each)[:, 0] for each in knn(rows, cores, 1, metric, **options))
        # Only a search by radius knows which of the others rounding has put just past it.
        past = np.flatnonzero(distances > self.eps)
        ids[past[np.diff(radius_search(rows[past], cores, self.eps, metric, **options)[0]) == 0]] = -1
        return np.asarray(np.append(self.labels_[self.core_sample_indices_], -1)[ids])

    def _effective_metric(self) -> tuple[Any, dict[str, Any]]:
        return effective_metric(self.metric, self.metric_params, 2 if self.p is None else self.p)
