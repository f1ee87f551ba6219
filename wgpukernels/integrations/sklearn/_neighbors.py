"""scikit-learn's neighbour estimators, running on the library's searches."""

from itertools import pairwise
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import neighbors
from sklearn.utils.validation import check_is_fitted, check_scalar

from ... import FlatIndex, HNSWIndex, Metric, knn, radius_search
from ...inputs.sparse import is_sparse
from ...inputs.wide import may_round
from ._input import Array, validated
from ._metrics import check_domain, comparable, effective_metric, tree_metric

_ALGORITHMS = ("auto", "brute", "ball_tree", "kd_tree", "hnsw")
_INDEXED_METRICS = ("euclidean", "cosine")
# Under these metrics a zero or constant row can have no direction, and is then at distance 1 from itself.
_ANGULAR_METRICS = ("cosine", "correlation")


class Fitted:
    """The `fit` that all the neighbour estimators share, in place of scikit-learn's.

    Their methods that make graphs and transforms are inherited from scikit-learn unchanged.
    """

    algorithm: str
    metric: str | Metric
    metric_params: dict[str, Any] | None
    p: float

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Keep the rows of `X`, so that later calls can search them.

        Parameters
        ----------
        X : array_like or sparse matrix, (m, d)
            It may also be a fitted neighbour estimator, or a `KDTree` or `BallTree`. A tree brings its own
            metric.
        y : ignored

        Returns
        -------
        estimator
            This one.

        Examples
        --------
        >>> from wgpukernels.integrations.sklearn import NearestNeighbors
        >>> NearestNeighbors().fit([[0], [1], [5]]).n_samples_fit_
        3
        """
        if self.algorithm not in _ALGORITHMS:
            raise ValueError(f"algorithm must be one of {', '.join(_ALGORITHMS)}, got {self.algorithm!r}")
        given, params = self.metric, self.metric_params
        if isinstance(X, neighbors.KDTree | neighbors.BallTree):  # scikit-learn searches it by its own metric
            (given, params), X = tree_metric(X), np.asarray(X.data)
        metric, options = effective_metric(given, params, self.p)
        rows = self._rows(getattr(X, "_fit_X", X), metric, reset=True)  # X may be a fitted estimator
        check_domain(rows, metric)
        knn(rows[:1], rows[:1], 1, metric, **options)  # a bad metric should fail here, not in a search
        self._index = self._indexed(rows, metric, options)
        self._fit_X, self.effective_metric_, self.effective_metric_params_ = rows, metric, options
        self._tree, self._fit_method = None, "brute"  # scikit-learn's own methods read these
        self.n_samples_fit_ = self._n_features_out = rows.shape[0]
        return self

    def _indexed(
        self, rows: Array, metric: str | Metric, options: dict[str, Any]
    ) -> FlatIndex | HNSWIndex | None:
        return None

    def _rows(self, X: ArrayLike, metric: str | Metric, *, reset: bool) -> Array:
        rows: Array = comparable(validated(self, X, reset=reset), metric)
        return rows

    def _queries(self, X: ArrayLike | None) -> tuple[Array, bool]:
        """Give the rows to search for, and whether they equal the fitted rows, as they do with no `X`."""
        check_is_fitted(self)
        rows = self._fit_X
        queries = rows if X is None else self._rows(X, self.effective_metric_, reset=False)
        return queries, queries is rows or _are_equal(queries, rows)

    def _distances(self, found: object, queries: Array) -> Array:
        narrow = queries.dtype == self._fit_X.dtype == np.float32
        return np.asarray(found, np.float32 if narrow else np.float64)

    def _zero_rounding(self, distances: Array, ids: Array, owners: Array) -> None:
        """Zero each fitted row's distance to itself, and any of its other distances that are no larger.

        A graph search gives a small rounding error there. `owners` has the row number of each query.
        """
        own, rounding = (ids == owners) & (distances < 0.5), np.zeros(self.n_samples_fit_)
        rounding[ids[own]] = distances[own]
        distances[distances <= rounding[owners]] = 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.sparse = self.algorithm != "hnsw"
        return tags


class KNearest(Fitted):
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
        """Find the fitted rows that are nearest to each query.

        Parameters
        ----------
        X : array_like or sparse matrix, (n, d), optional
            The queries. By default they are the fitted rows, and each leaves itself out.
        n_neighbors : int, optional
            How many to find, in place of the estimator's own number.
        return_distance : bool
            With False, only `ids` is returned.

        Returns
        -------
        distances : ndarray, (n, n_neighbors)
            Nearest first.
        ids : int64 ndarray, (n, n_neighbors)
            The neighbours' row numbers.

        Examples
        --------
        >>> from wgpukernels.integrations.sklearn import NearestNeighbors
        >>> distances, ids = NearestNeighbors(n_neighbors=1).fit([[0], [1], [5]]).kneighbors()
        >>> distances.round(3).tolist(), ids.tolist()
        ([[1.0], [1.0], [4.0]], [[1], [0], [1]])
        """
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
        # Users of a neighbour graph count on each row finding itself, and a graph search can miss it.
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


class _Within(Fitted):
    radius: float

    def radius_neighbors(
        self,
        X: ArrayLike | None = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> tuple[Array, Array] | Array:
        """Find every fitted row that is at most `radius` from each query, by exact search.

        Parameters
        ----------
        X : array_like or sparse matrix, (n, d), optional
            The queries. By default they are the fitted rows, and each leaves itself out.
        radius : float, optional
            Takes the place of the estimator's own.
        return_distance : bool
            With False, only `ids` is returned.
        sort_results : bool
            It has no effect, as the hits are always nearest first.

        Returns
        -------
        distances : object ndarray, (n,)
            An array of distances for each query.
        ids : object ndarray, (n,)
            An array of row numbers for each query.

        Examples
        --------
        >>> from wgpukernels.integrations.sklearn import NearestNeighbors
        >>> distances, ids = NearestNeighbors(radius=3).fit([[0], [1], [9]]).radius_neighbors([[2], [8]])
        >>> [each.tolist() for each in ids]
        [[1, 0], [2]]
        """
        offsets, distances, ids = self._hits(X, radius)
        return (ragged(distances, offsets), ragged(ids, offsets)) if return_distance else ragged(ids, offsets)

    def _hits(self, X: ArrayLike | None, radius: float | None) -> tuple[Array, Array, Array]:
        """Give where each query's hits start, and all their distances and row numbers."""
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
        return offsets, distances, ids


def _are_equal(first: Any, second: Any) -> bool:
    if is_sparse(first) and is_sparse(second):
        return bool(first.shape == second.shape and not (first != second).nnz)
    return not (is_sparse(first) or is_sparse(second)) and np.array_equal(first, second)


def ragged(values: Array, offsets: Array) -> Array:
    return np.fromiter((values[start:stop] for start, stop in pairwise(offsets)), object, len(offsets) - 1)


class NearestNeighbors(KNearest, _Within, neighbors.NearestNeighbors):  # type: ignore[misc]
    """Search for neighbours on the GPU, as a replacement for `sklearn.neighbors.NearestNeighbors`.

    Parameters
    ----------
    n_neighbors : int
        How many rows `kneighbors` finds by default.
    radius : float
        How far `radius_neighbors` looks by default.
    algorithm : {"auto", "brute", "ball_tree", "kd_tree", "hnsw"}
        "hnsw" makes `kneighbors` approximate, and needs dense rows under the Euclidean or cosine metric. All
        the others are the same exact search.
    metric : str, Metric or DistanceMetric
        A name is one of those of `wgpukernels.cdist`.
    p : float
        The power of the Minkowski metric.
    metric_params : dict, optional
        The metric's options, such as `w`, `V` or `VI`.
    hnsw_params : dict, optional
        Arguments for the `HNSWIndex` that "hnsw" builds.
    leaf_size, n_jobs
        They have no effect.

    Examples
    --------
    >>> from wgpukernels.integrations.sklearn import NearestNeighbors
    >>> model = NearestNeighbors(n_neighbors=2).fit([[0], [1], [5]])
    >>> model.kneighbors([[4]], return_distance=False).tolist()
    [[2, 1]]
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


class KNeighborsTransformer(KNearest, neighbors.KNeighborsTransformer):  # type: ignore[misc]
    """Turn rows into a sparse graph of their nearest neighbours, on the GPU.

    It replaces `sklearn.neighbors.KNeighborsTransformer`, and searches as `NearestNeighbors` does.

    Parameters
    ----------
    mode : {"distance", "connectivity"}
        Whether an edge holds its distance, or 1.
    n_neighbors : int
        The edges of each row. "distance" gives one more, since a fitted row also finds itself.
    algorithm, metric, p, metric_params, hnsw_params, leaf_size, n_jobs
        As in `NearestNeighbors`.

    Examples
    --------
    >>> from wgpukernels.integrations.sklearn import KNeighborsTransformer
    >>> graph = KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [5]])
    >>> graph.toarray().round(3).tolist()
    [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 4.0, 0.0]]
    """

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
    """Turn rows into a sparse graph of their neighbours within a radius, on the GPU.

    It replaces `sklearn.neighbors.RadiusNeighborsTransformer`.

    Parameters
    ----------
    mode : {"distance", "connectivity"}
        Whether an edge holds its distance, or 1.
    radius : float
        The longest distance that gets an edge.
    metric, p, metric_params
        As in `NearestNeighbors`.
    algorithm, leaf_size, n_jobs
        They do not change the search, which is always exact.

    Examples
    --------
    >>> from wgpukernels.integrations.sklearn import RadiusNeighborsTransformer
    >>> graph = RadiusNeighborsTransformer(mode="connectivity", radius=2).fit_transform([[0], [1], [5]])
    >>> graph.toarray().tolist()
    [[1.0, 1.0, 0.0], [1.0, 1.0, 0.0], [0.0, 0.0, 1.0]]
    """
