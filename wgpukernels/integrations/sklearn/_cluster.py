"""scikit-learn's `KMeans` estimator, running on `kmeans`."""

import warnings
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, check_random_state

from ... import cdist, kmeans
from ...inputs.sparse import is_sparse
from ._input import FLOATS, Array, validated

_AUTO_STARTS = 10  # what n_init="auto" means for any init but k-means++
_SLICE_COLUMNS = 1 << 16


class KMeans(cluster.KMeans):  # type: ignore[misc]
    """Group rows into clusters on the GPU, as a replacement for `sklearn.cluster.KMeans`.

    Parameters
    ----------
    n_clusters : int
    init : {"k-means++", "random"}, array_like or callable
        How to draw the starting centres, the centres themselves, or a function `init(X, n_clusters,
        random_state)` that gives them.
    n_init : int or "auto"
        The number of starts to draw, of which the best is kept. "auto" is 1 for k-means++, and otherwise 10.
    max_iter, tol
        As in `wgpukernels.kmeans`.
    verbose : int
        Anything but 0 shows progress bars.
    random_state : int or RandomState, optional
        Draws the starts, which are not those that scikit-learn would draw.
    copy_x, algorithm
        They have no effect: `X` is never modified, and the algorithm is always Lloyd's.

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, n_iter_
        After `fit`, the four parts of its `Clustering`.

    Examples
    --------
    >>> from wgpukernels.integrations.sklearn import KMeans
    >>> model = KMeans(2, random_state=0).fit([[0], [2], [10], [12]])
    >>> sorted(model.cluster_centers_.round(3).tolist())
    [[1.0], [11.0]]
    """

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the centres of the clusters in `X`.

        Parameters
        ----------
        X : array_like or sparse matrix, (n, d)
        y : ignored
        sample_weight : array_like, (n,), optional
            How much each row counts.

        Returns
        -------
        KMeans
            This estimator.

        Examples
        --------
        >>> from wgpukernels.integrations.sklearn import KMeans
        >>> KMeans(1).fit([[0], [4]], sample_weight=[1, 3]).cluster_centers_.round(3).tolist()
        [[3.0]]
        """
        self._validate_params()
        rows = self._rows(X, reset=True)
        if rows.shape[0] < self.n_clusters:
            raise ValueError(f"n_samples={rows.shape[0]} should be >= n_clusters={self.n_clusters}.")
        options = {"max_iter": self.max_iter, "tol": self.tol, "progress": True if self.verbose else None}
        with warnings.catch_warnings():
            # The warning about empty clusters is given below instead, as a `ConvergenceWarning`.
            warnings.filterwarnings("ignore", "only .* clusters")
            fits = (
                kmeans(rows, self.n_clusters, sample_weight=sample_weight, **options, **start)
                for start in self._starts(rows)
            )
            best = min(fits, key=lambda fit: fit.inertia)
        self.cluster_centers_, self.labels_ = np.asarray(best.centers), np.asarray(best.labels, np.int32)
        self.inertia_, self.n_iter_, self._n_features_out = best.inertia, best.n_iter, self.n_clusters
        if (found := np.count_nonzero(np.bincount(self.labels_))) < self.n_clusters:
            warnings.warn(
                f"Number of distinct clusters ({found}) found smaller than n_clusters ({self.n_clusters}); "
                "X may have too few distinct rows",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _starts(self, rows: Array) -> Iterator[dict[str, Any]]:
        """Give the arguments of each call of `kmeans`."""
        random_state, count = check_random_state(self.random_state), self.n_init
        if count == "auto":
            count = 1 if isinstance(self.init, str) and self.init == "k-means++" else _AUTO_STARTS
        if self.n_init not in ("auto", 1) and np.ndim(self.init):
            warnings.warn(
                f"init gives the centres, so n_init={count} is ignored", RuntimeWarning, stacklevel=2
            )
        if callable(self.init):
            for _ in range(count):
                yield {"init": self.init(rows, self.n_clusters, random_state=random_state)}
        else:
            yield {"init": self.init, "n_init": count, "seed": int(random_state.randint(2**31 - 1))}

    def predict(self, X: ArrayLike) -> Array:
        """Label each row with its nearest centre.

        Parameters
        ----------
        X : array_like or sparse matrix, (n, d)

        Returns
        -------
        int32 ndarray, (n,)
            Row numbers of `cluster_centers_`.

        Examples
        --------
        >>> from wgpukernels.integrations.sklearn import KMeans
        >>> model = KMeans(2, init=[[0], [12]]).fit([[0], [2], [10], [12]])
        >>> model.predict([[9], [3]]).tolist()
        [1, 0]
        """
        return np.asarray(self._assigned(X, None).labels, np.int32)

    def score(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Measure how well the centres suit `X`, where higher is better.

        Parameters
        ----------
        X : array_like or sparse matrix, (n, d)
        y : ignored
        sample_weight : array_like, (n,), optional
            How much each row counts.

        Returns
        -------
        float
            Minus the weighted sum of the rows' squared distances to their nearest centres.

        Examples
        --------
        >>> from wgpukernels.integrations.sklearn import KMeans
        >>> round(KMeans(1).fit([[0], [2]]).score([[4]]), 3)
        -9.0
        """
        return -float(self._assigned(X, sample_weight).inertia)

    def transform(self, X: ArrayLike) -> Array:
        """Compute each row's Euclidean distance to every centre.

        Parameters
        ----------
        X : array_like or sparse matrix, (n, d)

        Returns
        -------
        ndarray, (n, n_clusters)

        Examples
        --------
        >>> from wgpukernels.integrations.sklearn import KMeans
        >>> model = KMeans(2, init=[[0], [12]]).fit([[0], [2], [10], [12]])
        >>> model.transform([[4]]).round(3).tolist()
        [[3.0, 7.0]]
        """
        check_is_fitted(self)
        rows, centres = self._rows(X, reset=False, finite=True), self.cluster_centers_
        out = np.empty((rows.shape[0], len(centres)), np.result_type(rows.dtype, centres))
        if not is_sparse(rows):
            return np.asarray(cdist(rows, centres, out=out))
        # Take the columns in slices, since a centre can have more non-zeros than `cdist` takes in a row.
        edges = [0, *np.flatnonzero(centres.any(axis=0))[_SLICE_COLUMNS::_SLICE_COLUMNS], centres.shape[1]]
        out[...] = 0
        for first, end in pairwise(edges):
            np.hypot(out, np.transpose(cdist(centres[:, first:end], rows[:, first:end])), out=out)
        return out

    def fit_transform(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Any:
        """Find the centres of the clusters in `X`, and compute each row's distance to every centre.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        ndarray, (n, n_clusters)

        Examples
        --------
        >>> from wgpukernels.integrations.sklearn import KMeans
        >>> KMeans(1).fit_transform([[0], [1], [5]]).round(3).tolist()
        [[2.0], [1.0], [3.0]]
        """
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def _assigned(self, X: ArrayLike, sample_weight: ArrayLike | None) -> Any:
        check_is_fitted(self)
        centres = self.cluster_centers_
        rows = self._rows(X, reset=False)
        rows = rows.astype(np.result_type(rows.dtype, centres), copy=False)  # or the centres would be rounded
        return kmeans(rows, len(centres), init=centres, max_iter=0, sample_weight=sample_weight)

    def _rows(self, X: ArrayLike, *, reset: bool, finite: bool = False) -> Array:
        """Validate `X`. Only `finite` checks for NaN and inf, as `kmeans` does so faster on the device."""
        return validated(self, X, reset=reset, dtype=FLOATS, ensure_all_finite=finite)
