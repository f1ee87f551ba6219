"""Estimators that predict from the k nearest rows. Only their search differs from scikit-learn's."""

import copy
from functools import wraps
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import neighbors
from sklearn.utils.validation import check_is_fitted

from ._neighbors import Fitted, KNearest

# Our `fit` checks these arguments, and takes more values than scikit-learn does.
_OWN_CHECKS = {"algorithm": "no_validation", "metric": "no_validation"}
_TARGETS = ("_y", "classes_", "outputs_2d_")


class _Predictor(KNearest):
    """scikit-learn's `fit` calls `_fit`, and its other methods search by `kneighbors`."""

    hnsw_params = None

    def _fit(self, X: ArrayLike, y: object = None) -> Self:
        return Fitted.fit(self, X)


class _Supervised(_Predictor):
    _PLAIN: ClassVar[Any]  # scikit-learn's own class

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:  # type: ignore[override]
        """Keep the rows of `X` and their targets, so that later calls can predict from them.

        Parameters
        ----------
        X : array_like or sparse matrix, (m, d)
        y : array_like, (m,) or (m, outputs)

        Returns
        -------
        estimator
            This one.

        Examples
        --------
        >>> from wgpukernels.integrations.sklearn import KNeighborsClassifier
        >>> KNeighborsClassifier(1).fit([[0], [5]], ["low", "high"]).classes_.tolist()
        ['high', 'low']
        """
        self._validate_params()  # type: ignore[attr-defined]
        fitted = copy.copy(self)._fit(X)  # so that bad targets leave this estimator as it was
        # scikit-learn's own class checks and encodes the targets, given rows that cost it nothing.
        plain = self._PLAIN(algorithm="brute").fit(np.zeros((fitted.n_samples_fit_, 1)), y)
        self.__dict__ = vars(fitted) | {name: it for name, it in vars(plain).items() if name in _TARGETS}
        return self


def _by_kneighbors(method: Any) -> Any:
    """Make a method of scikit-learn's call `kneighbors`. For "brute" it has a search of its own."""

    @wraps(method)
    def predicting(self: Any, X: ArrayLike | None) -> Any:
        check_is_fitted(self)
        searching = copy.copy(self)
        searching._fit_method = "gpu"
        return method(searching, X)

    return predicting


class KNeighborsClassifier(_Supervised, neighbors.KNeighborsClassifier):  # type: ignore[misc]
    """Classify by a vote of the nearest rows, as a replacement for `sklearn.neighbors.KNeighborsClassifier`.

    Parameters
    ----------
    n_neighbors : int
        How many rows vote.
    weights : {"uniform", "distance"} or callable
        Whether their votes are equal, fall with their distances, or are a function of those.
    algorithm, metric, p, metric_params, leaf_size, n_jobs
        As in `NearestNeighbors`.

    Examples
    --------
    >>> from wgpukernels.integrations.sklearn import KNeighborsClassifier
    >>> KNeighborsClassifier(1).fit([[0], [5]], ["low", "high"]).predict([[4]]).tolist()
    ['high']
    """

    _PLAIN = neighbors.KNeighborsClassifier
    _parameter_constraints = _PLAIN._parameter_constraints | _OWN_CHECKS
    predict, predict_proba = _by_kneighbors(_PLAIN.predict), _by_kneighbors(_PLAIN.predict_proba)


class KNeighborsRegressor(_Supervised, neighbors.KNeighborsRegressor):  # type: ignore[misc]
    """Predict the nearest rows' mean target, as a replacement for `sklearn.neighbors.KNeighborsRegressor`.

    Parameters
    ----------
    n_neighbors, weights, algorithm, metric, p, metric_params, leaf_size, n_jobs
        As in `KNeighborsClassifier`.

    Examples
    --------
    >>> from wgpukernels.integrations.sklearn import KNeighborsRegressor
    >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0.4]]).tolist()
    [15.0]
    """

    _PLAIN = neighbors.KNeighborsRegressor
    _parameter_constraints = _PLAIN._parameter_constraints | _OWN_CHECKS


class LocalOutlierFactor(_Predictor, neighbors.LocalOutlierFactor):  # type: ignore[misc]
    """Find rows that are more isolated than their neighbours, as `sklearn.neighbors.LocalOutlierFactor` does.

    Parameters
    ----------
    n_neighbors : int
        How many neighbours a row's density is judged by.
    contamination : "auto" or float
        The share of the rows that are outliers. "auto" takes those whose factor is past 1.5.
    novelty : bool
        True gives `predict` and `score_samples` for new rows, in place of `fit_predict`.
    algorithm, metric, p, metric_params, leaf_size, n_jobs
        As in `NearestNeighbors`.

    Examples
    --------
    >>> from wgpukernels.integrations.sklearn import LocalOutlierFactor
    >>> LocalOutlierFactor(2).fit_predict([[0], [1], [2], [50]]).tolist()
    [1, 1, 1, -1]
    """

    _parameter_constraints = neighbors.LocalOutlierFactor._parameter_constraints | _OWN_CHECKS
    fit = neighbors.LocalOutlierFactor.fit
