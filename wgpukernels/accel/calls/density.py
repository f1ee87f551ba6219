"""Clustering by density: scikit-learn's `DBSCAN`, and the spanning trees of both libraries' `HDBSCAN`.

Each library turns the tree into clusters by its own code, so all its options and attributes are its own.
"""

import inspect
from importlib import import_module
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csgraph
from sklearn import metrics, neighbors
from sklearn.utils.validation import _check_sample_weight, validate_data

import wgpukernels as wk

from ...integrations.sklearn._metrics import effective_metric
from .checks import require, require_range, require_search_metric

_SEARCH_PARAMS = ("algorithm", "leaf_size", "metric", "metric_params", "p", "n_jobs")


def dbscan(original: Any, model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    model._validate_params()
    rows = validate_data(model, X, accept_sparse="csr")
    weights = None if sample_weight is None else _check_sample_weight(sample_weight, rows)
    # scikit-learn's search of one row refuses what its search of them all would, and resolves the metric.
    search = neighbors.NearestNeighbors(
        n_neighbors=1, **{name: getattr(model, name) for name in _SEARCH_PARAMS}
    )
    search.fit(rows[:1])
    metric, options = _metric(rows, search.effective_metric_, search.effective_metric_params_)
    fit = wk.dbscan(rows, model.eps, model.min_samples, metric, sample_weight=weights, **options)
    model.labels_, model.core_sample_indices_ = np.asarray(fit.labels, np.intp), np.flatnonzero(fit.core)
    has_cores = len(model.core_sample_indices_)
    model.components_ = rows[model.core_sample_indices_] if has_cores else np.empty((0, rows.shape[1]))
    return model


def sklearn_by_tree(
    original: Any,
    X: Any,
    algo: str,
    min_samples: int,
    alpha: float,
    metric: Any,
    leaf_size: int,
    n_jobs: Any,
    **params: Any,
) -> Any:
    metrics.DistanceMetric.get_metric(metric, **params)  # for its errors
    return _sklearn_linkage(_edges(X, min_samples, alpha, metric, params))


def sklearn_by_matrix(
    original: Any, X: Any, min_samples: int, alpha: float, metric: Any, n_jobs: Any, copy: bool, **params: Any
) -> Any:
    metrics.pairwise_distances(X[:2], metric=metric, **params)  # for its errors
    return _sklearn_linkage(_edges(X, min_samples, alpha, metric, params))


def _sklearn_linkage(edges: Any) -> Any:
    from sklearn.cluster._hdbscan._linkage import MST_edge_dtype, make_single_linkage

    return make_single_linkage(np.asarray(np.rec.fromarrays(edges, MST_edge_dtype)))


def hdbscan_by_tree(
    original: Any, X: Any, min_samples: int, alpha: float, metric: Any, p: Any, *options: Any, **params: Any
) -> Any:
    # The package's trees ignore `p`, and differ in their further options.
    bound = inspect.signature(original).bind(X, min_samples, alpha, metric, p, *options)
    keeps_tree = bound.arguments["gen_min_span_tree"]
    metrics.DistanceMetric.get_metric(metric, **params)  # for its errors
    return _hdbscan_trees(X, min_samples, alpha, metric, params, keeps_tree)


def hdbscan_by_matrix(
    original: Any,
    X: Any,
    min_samples: int,
    alpha: float,
    metric: Any,
    p: Any,
    leaf_size: Any,
    keeps_tree: bool,
    **params: Any,
) -> Any:
    params = {"p": p} if metric == "minkowski" else params
    sample = metrics.pairwise_distances(X[:2], metric=metric, **params)
    require(sample.dtype == np.float64, "float32 rows here, which hdbscan refuses")
    return _hdbscan_trees(X, min_samples, alpha, metric, params, keeps_tree)


def _hdbscan_trees(X: Any, min_samples: int, alpha: float, metric: Any, params: Any, keeps_tree: bool) -> Any:
    # This package's `min_samples` does not count the row itself.
    edges = np.column_stack(_edges(X, min_samples + 1, alpha, metric, params))
    return import_module("hdbscan._hdbscan_linkage").label(edges), edges if keeps_tree else None


def _edges(rows: Any, min_samples: int, alpha: float, metric: Any, params: Any) -> Any:
    """Give the spanning tree's edges by rising length, as their starts, their ends and their lengths.

    They point away from row 0, as those of Prim's algorithm do, since that decides how clusters are numbered.
    """
    require(alpha == 1, f"alpha={alpha}")
    metric, options = _metric(rows, metric, params)
    i, j, lengths = map(np.asarray, wk.spanning_tree(rows, metric, min_samples=min_samples, **options))
    links = coo_array((np.ones(len(i)), (i, j)), (rows.shape[0],) * 2).tocsr()
    is_outward = csgraph.breadth_first_order(links, 0, directed=False)[1][j] == i
    return np.where(is_outward, i, j), np.where(is_outward, j, i), lengths.astype(np.float64)


def _metric(rows: Any, metric: Any, params: Any) -> tuple[Any, dict[str, Any]]:
    require_search_metric(metric)
    require_range(rows)
    return effective_metric(metric, params)
