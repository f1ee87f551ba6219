"""The estimators of neighbours."""

from itertools import pairwise
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import neighbors
from sklearn.metrics import DistanceMetric
from sklearn.utils.validation import check_is_fitted, check_scalar

from ... import FlatIndex, HNSWIndex, Metric, knn, radius_search
from ...inputs.sparse import is_sparse
from ...inputs.wide import may_round
from ...metrics.resolution import metric_name
from ...metrics.table import METRICS
from ._input import Array, validated

_ALGORITHMS = ("auto", "brute", "ball_tree", "kd_tree", "hnsw")
_OWN_ALIASES = {"p": "minkowski", "infinity": "chebyshev", "sokalmichener": "rogerstanimoto"}
_METRICS_BY_POWER = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
# `effective_metric_` keeps these spellings, as scikit-learn's does. Only as tanimoto are counts refused.
_KEPT_ALIASES = ("l1", "manhattan", "tanimoto")
_NEEDED_PARAMS = {"seuclidean": "V", "mahalanobis": "VI"}
_INDEXED_METRICS = ("euclidean", "cosine")
# Under these, a row with no direction is at distance 1 from itself.
_ANGULAR_METRICS = ("cosine", "correlation")


class _Fitted:
    """Takes the place of scikit-learn's fitting. The graphs and transforms are inherited as they are."""

    algorithm: str
    metric: str | Metric
    metric_params: dict[str, Any] | None
    p: float

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Keep the rows of `X` for searching."""
        if self.algorithm not in _ALGORITHMS:
            raise ValueError(f"algorithm must be one of {', '.join(_ALGORITHMS)}, got {self.algorithm!r}")
        given = self.metric
        if isinstance(X, neighbors.KDTree | neighbors.BallTree):  # scikit-learn searches it by its own metric
            given = next(each for each in X.__getstate__() if isinstance(each, DistanceMetric))
            X = np.asarray(X.data)
        metric, options = self._effective_metric(given)
        rows = self._rows(getattr(X, "_fit_X", X), metric, reset=True)  # X may be a fitted estimator
        if (spec := METRICS.get(str(metric))) and spec.check and not is_sparse(rows):
            spec.check("X", rows)
        knn(rows[:1], rows[:1], 1, metric, **options)  # a bad metric should fail here, not in a search
        self._index = self._indexed(rows, metric, options)
        self._fit_X, self.effective_metric_, self.effective_metric_params_ = rows, metric, options
        self._tree, self._fit_method = None, "brute"  # read when scikit-learn refits from this estimator
        self.n_samples_fit_ = self._n_features_out = rows.shape[0]
        return self

    def _effective_metric(self, given: Any) -> tuple[str | Metric, dict[str, Any]]:
        options = dict(self.metric_params or {})
        if isinstance(given, Metric):
            return given, options
        if isinstance(given, DistanceMetric):
            given, options = _name_and_options(given)
        name = metric_name(_OWN_ALIASES.get(str(given), given))
        if name is None:
            raise ValueError(f"metric must be one of {', '.join(sorted(METRICS))}, got {given!r}")
        metric = given if given in _KEPT_ALIASES else name
        if metric == "minkowski" and options.setdefault("p", self.p) in _METRICS_BY_POWER:
            metric = _METRICS_BY_POWER[options.pop("p")]
        if metric == "mahalanobis" and "V" in options:
            options["VI"] = np.linalg.inv(options.pop("V"))
        if (needed := _NEEDED_PARAMS.get(metric)) and options.get(needed) is None:
            raise ValueError(f"metric={metric!r} needs metric_params={{{needed!r}: ...}}")
        return metric, {name: value for name, value in options.items() if value is not None}

    def _indexed(
        self, rows: Array, metric: str | Metric, options: dict[str, Any]
    ) -> FlatIndex | HNSWIndex | None:
        return None

    def _rows(self, X: ArrayLike, metric: str | Metric, *, reset: bool) -> Array:
        rows = validated(self, X, reset=reset)
        # scikit-learn's dice is boolean; SciPy's is not.
        return rows != 0 if metric == "dice" else rows

    def _queries(self, X: ArrayLike | None) -> tuple[Array, bool]:
        """Also tell whether they are the fitted rows."""
        check_is_fitted(self)
        rows = self._fit_X
        queries = rows if X is None else self._rows(X, self.effective_metric_, reset=False)
        return queries, queries is rows or _are_equal(queries, rows)

    def _distances(self, found: object, queries: Array) -> Array:
        narrow = queries.dtype == self._fit_X.dtype == np.float32
        return np.asarray(found, np.float32 if narrow else np.float64)

    def _zero_rounding(self, distances: Array, ids: Array, owners: Array) -> None:
        """A walk gives a row's distance to itself as rounding error, so set it and any no larger to zero."""
        own, rounding = (ids == owners) & (distances < 0.5), np.zeros(self.n_samples_fit_)
        rounding[ids[own]] = distances[own]
        distances[distances <= rounding[owners]] = 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.sparse = self.algorithm != "hnsw"
        return tags


class _Nearest(_Fitted):
    n_neighbors: int
    hnsw_params: dict[str, Any] | None

    def _indexed(
        self, rows: Array, metric: str | Metric, options: dict[str, Any]
    ) -> FlatIndex | HNSWIndex | None:
        approximate = self.algorithm == "hnsw"
        if approximate and is_sparse(rows):
            raise ValueError("algorithm='hnsw' needs dense rows, and X is sparse; use algorithm='brute'")
        if options or is_sparse(rows) or not (isinstance(metric, str) and metric in _INDEXED_METRICS):
            if approximate:
                raise ValueError(f"algorithm='hnsw' needs unweighted euclidean or cosine, got {metric!r}")
            return None
        wide = metric == "euclidean" and may_round(rows)
        settings: dict[str, Any] = {"storage": np.float64 if wide else None}
        kind, extra = (HNSWIndex, self.hnsw_params or {}) if approximate else (FlatIndex, {})
        index = kind(rows.shape[1], metric, **settings | extra)
        index.add(rows)
        return index

    def kneighbors(
        self, X: ArrayLike | None = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[Array, Array] | Array:
        """Find each row's nearest fitted rows. Without `X`, find each fitted row's nearest others."""
        queries, fitted = self._queries(X)
        k = check_scalar(
            self.n_neighbors if n_neighbors is None else n_neighbors, "n_neighbors", Integral, min_val=1
        )
        wanted = k + (X is None)
        if wanted > self.n_samples_fit_:
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but n_neighbors = {k}, "
                f"n_samples_fit = {self.n_samples_fit_}, n_samples = {queries.shape[0]}"
            )
        if self._index is None or is_sparse(queries):
            found = knn(queries, self._fit_X, wanted, self.effective_metric_, **self.effective_metric_params_)
        elif isinstance(self._index, FlatIndex):
            found = self._index._search_unrounded(queries, wanted)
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
    ) -> tuple[Array, Array] | Array:
        """Find the fitted rows within `radius` of each row. This is always exact, and always sorted."""
        queries, fitted = self._queries(X)
        radius = check_scalar(self.radius if radius is None else radius, "radius", Real, min_val=0)
        placing_self = fitted and self.effective_metric_ in _ANGULAR_METRICS
        found = radius_search(
            queries, self._fit_X, radius, self.effective_metric_, **self.effective_metric_params_
        )
        offsets, ids, rows = np.asarray(found[0]), np.asarray(found[2]), np.arange(queries.shape[0])
        distances = self._distances(found[1], queries)
        if placing_self or X is None:
            others = np.flatnonzero(ids != np.repeat(rows, np.diff(offsets)))
            offsets, distances, ids = np.searchsorted(others, offsets), distances[others], ids[others]
        if placing_self and X is not None:
            distances, ids = np.insert(distances, offsets[:-1], 0), np.insert(ids, offsets[:-1], rows)
            offsets = offsets + np.arange(len(offsets))
        return (
            (_ragged(distances, offsets), _ragged(ids, offsets)) if return_distance else _ragged(ids, offsets)
        )


def _name_and_options(metric: Any) -> tuple[str, dict[str, Any]]:
    """Read a `DistanceMetric`, which shows its name only in its class and its options only in its state."""
    name, (p, vector, matrix, *_) = (
        type(metric).__name__.partition("Distance")[0].lower(),
        metric.__getstate__(),
    )
    options = {
        "minkowski": {"p": p, "w": vector if len(vector) else None},
        "seuclidean": {"V": vector},
        "mahalanobis": {"VI": matrix},
    }
    return name, options.get(name, {})


def _are_equal(first: Any, second: Any) -> bool:
    if is_sparse(first) and is_sparse(second):
        return bool(first.shape == second.shape and not (first != second).nnz)
    return not (is_sparse(first) or is_sparse(second)) and np.array_equal(first, second)


def _ragged(values: Array, offsets: Array) -> Array:
    return np.fromiter((values[start:stop] for start, stop in pairwise(offsets)), object, len(offsets) - 1)


class NearestNeighbors(_Nearest, _Within, neighbors.NearestNeighbors):  # type: ignore[misc]
    """As `sklearn.neighbors.NearestNeighbors`.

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
        metric: str | Metric = "minkowski",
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
        metric: str | Metric = "minkowski",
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
    """As `sklearn.neighbors.RadiusNeighborsTransformer`. Its search is exact."""
