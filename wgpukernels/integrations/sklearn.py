"""scikit-learn's neighbour estimators, searching on the GPU. Needs the `sklearn` extra."""

from itertools import pairwise
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import neighbors
from sklearn.utils.validation import check_is_fitted, check_scalar, validate_data

from .. import FlatIndex, HNSWIndex, knn, radius_search

__all__ = ["KNeighborsTransformer", "NearestNeighbors", "RadiusNeighborsTransformer"]

_Array = NDArray[Any]

_ALGORITHMS = ("auto", "brute", "ball_tree", "kd_tree", "hnsw")
_METRIC_NAMES = {
    "l2": "euclidean",
    "p": "minkowski",
    "infinity": "chebyshev",
    "sokalmichener": "rogerstanimoto",
}
_METRICS_BY_POWER = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
_METRICS = {*neighbors.VALID_METRICS["brute"], "dot", "jensenshannon"} - {
    "precomputed",
    "haversine",
    "nan_euclidean",
}
_NEEDED_PARAMS = {"seuclidean": "V", "mahalanobis": "VI"}
_INDEXED_METRICS = ("euclidean", "cosine")
# Under these, a row's distance to itself is rounding error, or 1 if it has no direction.
_ANGULAR_METRICS = ("cosine", "correlation")
_ANGULAR_ROUNDING = 1e-5


class _Fitted:
    """Takes the place of scikit-learn's fitting. The graphs and transforms are inherited as they are."""

    algorithm: str
    metric: str
    metric_params: dict[str, Any] | None
    p: float

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Keep the rows of `X` for searching."""
        if self.algorithm not in _ALGORITHMS:
            raise ValueError(f"algorithm must be one of {', '.join(_ALGORITHMS)}, got {self.algorithm!r}")
        metric, options = self._effective_metric()
        rows = self._rows(getattr(X, "_fit_X", X), reset=True)  # X may be a fitted estimator
        knn(rows[:1], rows[:1], 1, metric, **options)  # a bad metric should fail here, not in a search
        self._index = self._indexed(rows, metric, options)
        self._fit_X, self.effective_metric_, self.effective_metric_params_ = rows, metric, options
        self._tree, self._fit_method = None, "brute"  # read when scikit-learn refits from this estimator
        self.n_samples_fit_ = self._n_features_out = len(rows)
        return self

    def _effective_metric(self) -> tuple[str, dict[str, Any]]:
        metric, options = _METRIC_NAMES.get(self.metric, self.metric), dict(self.metric_params or {})
        if isinstance(metric, str) and metric not in _METRICS:
            raise ValueError(f"metric must be one of {', '.join(sorted(_METRICS))}, got {metric!r}")
        if metric == "minkowski" and options.setdefault("p", self.p) in _METRICS_BY_POWER:
            metric = _METRICS_BY_POWER[options.pop("p")]
        if metric == "mahalanobis" and "V" in options:
            options["VI"] = np.linalg.inv(options.pop("V"))
        if (needed := _NEEDED_PARAMS.get(metric)) and options.get(needed) is None:
            raise ValueError(f"metric={metric!r} needs metric_params={{{needed!r}: ...}}")
        return metric, {name: value for name, value in options.items() if value is not None}

    def _indexed(self, rows: _Array, metric: str, options: dict[str, Any]) -> FlatIndex | HNSWIndex | None:
        return None

    def _rows(self, X: ArrayLike, *, reset: bool) -> _Array:
        rows: _Array = validate_data(self, X, reset=reset)
        return rows != 0 if self.metric == "dice" else rows  # scikit-learn's dice is boolean; SciPy's is not

    def _queries(self, X: ArrayLike | None) -> tuple[_Array, bool]:
        """Also tell whether they are the fitted rows."""
        check_is_fitted(self)
        rows = self._fit_X
        queries = rows if X is None else self._rows(X, reset=False)
        return queries, queries is rows or np.array_equal(queries, rows)

    def _distances(self, found: object, queries: _Array) -> _Array:
        narrow = queries.dtype == self._fit_X.dtype == np.float32
        return np.asarray(found, np.float32 if narrow else np.float64)

    def _zero_rounding(self, distances: _Array, ids: _Array, owners: _Array) -> None:
        """A fitted row's distance to itself is rounding error, so set it and any no larger to zero."""
        own, rounding = (ids == owners) & (distances < 0.5), np.zeros(self.n_samples_fit_)
        rounding[ids[own]] = distances[own]
        distances[distances <= rounding[owners]] = 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.sparse = False
        return tags


class _Nearest(_Fitted):
    n_neighbors: int
    hnsw_params: dict[str, Any] | None

    def _indexed(self, rows: _Array, metric: str, options: dict[str, Any]) -> FlatIndex | HNSWIndex | None:
        approximate = self.algorithm == "hnsw"
        if options or metric not in _INDEXED_METRICS:
            if approximate:
                raise ValueError(f"algorithm='hnsw' needs unweighted euclidean or cosine, got {metric!r}")
            return None
        dim = rows.shape[1]
        index = HNSWIndex(dim, metric, **self.hnsw_params or {}) if approximate else FlatIndex(dim, metric)
        index.add(rows)
        return index

    def kneighbors(
        self, X: ArrayLike | None = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[_Array, _Array] | _Array:
        """Find each row's nearest fitted rows. Without `X`, find each fitted row's nearest others."""
        queries, fitted = self._queries(X)
        k = check_scalar(
            self.n_neighbors if n_neighbors is None else n_neighbors, "n_neighbors", Integral, min_val=1
        )
        wanted = k + (X is None)
        if wanted > self.n_samples_fit_:
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but n_neighbors = {k}, "
                f"n_samples_fit = {self.n_samples_fit_}, n_samples = {len(queries)}"
            )
        if self._index is None:
            found = knn(queries, self._fit_X, wanted, self.effective_metric_, **self.effective_metric_params_)
        else:
            found = self._index.search(queries, wanted)
        distances, ids = self._distances(found.distances, queries), np.asarray(found.ids)
        owners = np.arange(len(ids))[:, None]
        # A walk can miss the row itself, which users of a neighbour graph count on.
        placing_self = fitted and (
            self.effective_metric_ in _ANGULAR_METRICS or isinstance(self._index, HNSWIndex)
        )
        if placing_self:
            self._zero_rounding(distances, ids, owners)
        if placing_self or X is None:
            others = ids != owners
            others[others.all(axis=1), -1] = False
            distances, ids = (array[others].reshape(len(array), wanted - 1) for array in (distances, ids))
        if placing_self and X is not None:
            distances, ids = np.insert(distances, 0, 0, axis=1), np.hstack([owners, ids])
        return (distances, ids) if return_distance else ids


class _Within(_Fitted):
    radius: float

    def radius_neighbors(
        self,
        X: ArrayLike | None = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> tuple[_Array, _Array] | _Array:
        """Find the fitted rows within `radius` of each row. This is always exact, and always sorted."""
        queries, fitted = self._queries(X)
        radius = check_scalar(self.radius if radius is None else radius, "radius", Real, min_val=0)
        placing_self = fitted and self.effective_metric_ in _ANGULAR_METRICS
        reach = max(radius, _ANGULAR_ROUNDING) if placing_self else radius
        found = radius_search(
            queries, self._fit_X, reach, self.effective_metric_, **self.effective_metric_params_
        )
        offsets, ids, rows = np.asarray(found[0]), np.asarray(found[2]), np.arange(len(queries))
        distances = self._distances(found[1], queries)
        if placing_self or X is None:
            owners = np.repeat(rows, np.diff(offsets))
            if placing_self:
                self._zero_rounding(distances, ids, owners)
            others = np.flatnonzero((ids != owners) & ((reach == radius) | (distances <= radius)))
            offsets, distances, ids = np.searchsorted(others, offsets), distances[others], ids[others]
        if placing_self and X is not None:
            distances, ids = np.insert(distances, offsets[:-1], 0), np.insert(ids, offsets[:-1], rows)
            offsets = offsets + np.arange(len(offsets))
        return (
            (_ragged(distances, offsets), _ragged(ids, offsets)) if return_distance else _ragged(ids, offsets)
        )


def _ragged(values: _Array, offsets: _Array) -> _Array:
    return np.fromiter((values[start:stop] for start, stop in pairwise(offsets)), object, len(offsets) - 1)


class NearestNeighbors(_Nearest, _Within, neighbors.NearestNeighbors):  # type: ignore[misc]
    """As `sklearn.neighbors.NearestNeighbors`, for dense rows.

    `algorithm="hnsw"` makes `kneighbors` approximate, with `hnsw_params` as the options of `HNSWIndex`. Every
    other algorithm is the same exact search, and `leaf_size` and `n_jobs` have no effect.
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        hnsw_params: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(
            n_neighbors=n_neighbors,
            radius=radius,
            algorithm=algorithm,
            leaf_size=leaf_size,
            metric=metric,
            p=p,
            metric_params=metric_params,
            n_jobs=n_jobs,
        )
        self.hnsw_params = hnsw_params


class KNeighborsTransformer(_Nearest, neighbors.KNeighborsTransformer):  # type: ignore[misc]
    """As `sklearn.neighbors.KNeighborsTransformer`, with the search of `NearestNeighbors`."""

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        hnsw_params: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(
            mode=mode,
            n_neighbors=n_neighbors,
            algorithm=algorithm,
            leaf_size=leaf_size,
            metric=metric,
            p=p,
            metric_params=metric_params,
            n_jobs=n_jobs,
        )
        self.hnsw_params = hnsw_params


class RadiusNeighborsTransformer(_Within, neighbors.RadiusNeighborsTransformer):  # type: ignore[misc]
    """As `sklearn.neighbors.RadiusNeighborsTransformer`, for dense rows. Its search is exact."""
