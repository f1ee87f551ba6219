"""`KMeans`."""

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

_AUTO_STARTS = 10  # of the kinds that are not k-means++
_SLICE_COLUMNS = 1 << 16


class KMeans(cluster.KMeans):  # type: ignore[misc]
    """As `sklearn.cluster.KMeans`.

    Either `algorithm` runs Lloyd's, `verbose` shows progress bars, and `X` is never modified.
    """

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the centres."""
        self._validate_params()
        rows = self._rows(X, reset=True)
        if rows.shape[0] < self.n_clusters:
            raise ValueError(f"n_samples={rows.shape[0]} should be >= n_clusters={self.n_clusters}.")
        options = {"max_iter": self.max_iter, "tol": self.tol, "progress": True if self.verbose else None}
        with warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", "only .* clusters"
            )  # it is given below, in scikit-learn's class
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
        """Give each row's nearest centre."""
        return np.asarray(self._assigned(X, None).labels, np.int32)

    def score(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Give minus the inertia of `X` around the centres."""
        return -float(self._assigned(X, sample_weight).inertia)

    def transform(self, X: ArrayLike) -> Array:
        """Give each row's distance from each centre."""
        check_is_fitted(self)
        rows, centres = self._rows(X, reset=False, finite=True), self.cluster_centers_
        out = np.empty((rows.shape[0], len(centres)), np.result_type(rows.dtype, centres))
        if not is_sparse(rows):
            return np.asarray(cdist(rows, centres, out=out))
        # A centre can have more non-zeros than `cdist` takes in a row.
        edges = [0, *np.flatnonzero(centres.any(axis=0))[_SLICE_COLUMNS::_SLICE_COLUMNS], centres.shape[1]]
        out[...] = 0
        for first, end in pairwise(edges):
            np.hypot(out, np.transpose(cdist(centres[:, first:end], rows[:, first:end])), out=out)
        return out

    def fit_transform(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Any:
        """Fit, and then transform the same rows."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def _assigned(self, X: ArrayLike, sample_weight: ArrayLike | None) -> Any:
        check_is_fitted(self)
        centres = self.cluster_centers_
        rows = self._rows(X, reset=False)
        rows = rows.astype(np.result_type(rows.dtype, centres), copy=False)  # or the centres would be rounded
        return kmeans(rows, len(centres), init=centres, max_iter=0, sample_weight=sample_weight)

    def _rows(self, X: ArrayLike, *, reset: bool, finite: bool = False) -> Array:
        """`kmeans` finds NaN and inf on the device, which is quicker."""
        return validated(self, X, reset=reset, dtype=FLOATS, ensure_all_finite=finite)
