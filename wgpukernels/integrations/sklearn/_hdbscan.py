"""scikit-learn's `HDBSCAN` estimator, running on `hdbscan`."""

from typing import Any, Self

import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured
from numpy.typing import ArrayLike
from sklearn import cluster
from sklearn.cluster._hdbscan._tree import HIERARCHY_dtype
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from ... import cdist_reduce, hdbscan, knn
from ...inputs.sparse import is_sparse
from ._input import Array, validated
from ._metrics import comparable, defined_distance, effective_metric

_NOISE, _INFINITE, _MISSING = -1, -2, -3
_PREDICTED_HITS = 1 << 24  # at a time
_ROUNDING = 1e-5


class HDBSCAN(cluster.HDBSCAN):  # type: ignore[misc]
    """Find clusters of any density on the GPU, as a replacement for `sklearn.cluster.HDBSCAN`.

    Parameters
    ----------
    min_cluster_size, min_samples, max_cluster_size, allow_single_cluster, alpha
        As in `wgpukernels.hdbscan`.
    cluster_selection_method, cluster_selection_epsilon
        Its `selection` and `epsilon`.
    metric, metric_params
        As in `NearestNeighbors`. "precomputed" leaves no distance to compute, and runs scikit-learn's code.
    store_centers : {"centroid", "medoid", "both"}, optional
        Which centres to find.
    algorithm, leaf_size, n_jobs, copy
        They have no effect.

    Attributes
    ----------
    labels_ : int64 ndarray, (n,)
        Each row's cluster. Noise has -1, a row with inf has -2, and one with NaN has -3.
    probabilities_ : float64 ndarray, (n,)
    centroids_, medoids_ : float64 ndarray, (clusters, d)
        If `store_centers` asks for them. Rows are weighted by their probabilities.

    Examples
    --------
    >>> from wgpukernels.integrations.sklearn import HDBSCAN
    >>> HDBSCAN(3).fit_predict([[0], [1], [2], [99], [20], [23], [26]]).tolist()
    [0, 0, 0, -1, 1, 1, 1]
    """

    _parameter_constraints = cluster.HDBSCAN._parameter_constraints | {"metric": "no_validation"}

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find the clusters in `X`.

        Parameters
        ----------
        X : array_like or sparse matrix, (n, d)
        y : ignored

        Returns
        -------
        HDBSCAN
            This estimator.

        Examples
        --------
        >>> from wgpukernels.integrations.sklearn import HDBSCAN
        >>> HDBSCAN(2, store_centers="centroid").fit([[0], [2], [20], [22]]).centroids_.round(3).tolist()
        [[1.0], [21.0]]
        """
        if self.metric == "precomputed":
            super().fit(X)
            return self
        self._validate_params()
        metric, options = effective_metric(self.metric, self.metric_params)
        rows, labels = self._finite_rows(X, reset=True)
        if len(labels) == 1:
            raise ValueError("n_samples=1 while HDBSCAN requires more than one sample")
        fit = hdbscan(
            comparable(rows, metric),
            self.min_cluster_size,
            self.min_samples,
            metric,
            selection=self.cluster_selection_method,
            epsilon=self.cluster_selection_epsilon,
            max_cluster_size=self.max_cluster_size,
            allow_single_cluster=self.allow_single_cluster,
            alpha=self.alpha,
            **options,
        )
        is_finite, probabilities = labels == _NOISE, np.where(labels == _MISSING, np.nan, 0)
        labels[is_finite], probabilities[is_finite] = fit.labels, fit.probabilities
        self.labels_, self.probabilities_, self._rows = labels, probabilities, rows
        self._single_linkage_tree_ = _whole_hierarchy(fit.linkage, is_finite)
        if self.store_centers:
            self._find_centers(np.asarray(fit.labels), probabilities[is_finite])
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Label new rows without changing the clusters. BERTopic calls this.

        A row takes the label of the nearest fitted row. It is noise if its core distance is longer than the
        shortest edge of every row in that cluster.

        Parameters
        ----------
        X : array_like or sparse matrix, (m, d)

        Returns
        -------
        int64 ndarray, (m,)

        Examples
        --------
        >>> from wgpukernels.integrations.sklearn import HDBSCAN
        >>> HDBSCAN(2).fit([[0], [2], [20], [22]]).predict([[1], [9], [21]]).tolist()
        [0, -1, 1]
        """
        check_is_fitted(self)
        metric, options = effective_metric(self.metric, self.metric_params)
        queries, labels = self._finite_rows(X, reset=False)
        k, places = self.min_samples or self.min_cluster_size, np.flatnonzero(labels == _NOISE)
        fitted_labels, reaches = self.labels_[self.labels_ >= _NOISE], self._reaches()
        rows = comparable(self._rows, metric)
        for some in gen_batches(len(places), max(_PREDICTED_HITS // k, 1)) if len(places) else ():
            distances, ids = map(
                np.asarray, knn(comparable(queries[some], metric), rows, k, metric, **options)
            )
            nearest = fitted_labels[ids[:, 0]]
            labels[places[some]] = np.where(distances[:, -1] <= reaches[nearest], nearest, _NOISE)
        return labels

    def _finite_rows(self, X: ArrayLike, *, reset: bool) -> tuple[Any, Array]:
        """Give the rows with no NaN or inf, and a label for every row: noise for those."""
        rows: Any = validated(self, X, reset=reset, ensure_all_finite=False)
        labels, values = np.full(rows.shape[0], _NOISE), rows.data if is_sparse(rows) else rows
        if np.isfinite(values).all():
            return rows, labels
        for label, test in ((_INFINITE, np.isinf), (_MISSING, np.isnan)):
            places = np.nonzero(test(values))[0]
            labels[np.searchsorted(rows.indptr, places, "right") - 1 if is_sparse(rows) else places] = label
        return rows[labels == _NOISE], labels

    def _reaches(self) -> Array:
        """Give the largest height at which a row of each cluster first merges. The last is for noise."""
        tree, reaches = self._single_linkage_tree_, np.zeros(self.labels_.max(initial=_NOISE) + 2)
        for side in ("left_node", "right_node"):
            merges = tree[tree[side] < len(self.labels_)]
            np.maximum.at(reaches, np.maximum(self.labels_[merges[side]], _NOISE), merges["value"])
        return reaches * (1 + _ROUNDING)

    def _find_centers(self, labels: Array, probabilities: Array) -> None:
        metric, options = effective_metric(self.metric, self.metric_params)
        order, ends = np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels + 1))
        centroids, medoids = np.zeros((2, len(ends) - 1, self.n_features_in_))
        for label, members in enumerate(np.split(order, ends)[1:-1]):
            rows, weights = self._rows[members], probabilities[members]
            centroids[label] = weights @ rows / weights.sum()
            if self.store_centers != "centroid":
                compared, term = comparable(rows, metric), f"{defined_distance(metric)} * v"
                sums = cdist_reduce(compared, compared, metric, apply=term, values=weights, **options)
                medoid = rows[[np.argmin(sums)]]
                medoids[label] = medoid.toarray() if is_sparse(medoid) else medoid
        if self.store_centers != "medoid":
            self.centroids_ = centroids
        if self.store_centers != "centroid":
            self.medoids_ = medoids


def _whole_hierarchy(linkage: Array, is_finite: Array) -> Array:
    """Give scikit-learn's form of the finite rows' linkage, with the other rows joined last."""
    count, others = len(is_finite), np.flatnonzero(~is_finite)
    if len(others):
        nodes = np.concatenate([np.flatnonzero(is_finite), count + np.arange(len(linkage))])
        linkage[:, :2] = nodes[linkage[:, :2].astype(np.int64)]
        merges = len(linkage) + np.arange(len(others))
        last = np.column_stack([others, count + merges - 1, np.full(len(others), np.inf), merges + 2])
        linkage = np.vstack([linkage, last])
    return np.asarray(unstructured_to_structured(linkage, HIERARCHY_dtype))
