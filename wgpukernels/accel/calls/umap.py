"""umap-learn's `UMAP.fit` and `transform`. A fit leaves the state that umap-learn's own methods need."""

import copy
import inspect
import math
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from ...inputs.sparse import dense_or_sparse
from ...integrations import sklearn as ours
from ...integrations.sklearn._manifold import numbered_classes
from ...manifold.mapper import Mapper
from .checks import require, require_range

umap_ = import_module("umap.umap_")

# These mean the same in umap-learn.
_METRICS = (
    *("euclidean", "l2", "manhattan", "l1", "chebyshev", "minkowski", "cosine", "correlation"),
    *("canberra", "braycurtis", "hamming", "jaccard"),
)
_OUR_PARAMS = inspect.signature(ours.UMAP).parameters
# Arguments that only umap-learn has must keep their defaults, or have one of these values.
_ALSO_ALLOWED: dict[str, list[Any]] = {"compatibility_layout": [True], "optimizer": ["compatibility"]}
_NEWTON_STEPS, _LEAST_SIGMA_SHARE = 12, 1e-3


class _Mapper(Mapper):
    """A mapper that keeps the neighbours that it found, since `inverse_transform` needs their distances."""

    distances: Any

    def _neighbors(self, *args: Any) -> Any:
        distances, ids = super()._neighbors(*args)
        vars(self)["distances"] = distances
        return distances, ids


def fit(original: Any, model: Any, X: Any, y: Any = None, ensure_all_finite: Any = True) -> Any:
    mapper, rows = _mapper(model, model.random_state), _rows(X)
    require(rows.shape[0] > model.n_neighbors, "fewer rows than neighbours")
    require(not isinstance(model.init, list | tuple), "a list as init")
    classes = None if y is None else numbered_classes(check_array(y, ensure_2d=False), rows)
    # Given one row, umap-learn checks its arguments and sets its private attributes, and computes nothing.
    fitted = copy.copy(model)
    fitted.init = model.init if isinstance(model.init, str) else "random"
    original(fitted, rows[:1])
    init = "spectral" if isinstance(model.init, str) and model.init == "auto" else model.init
    embedding, graph = mapper.fit(dense_or_sparse("X", rows), init, None, classes)
    assert graph is not None
    sigmas, rhos = _scales(mapper.distances, model.local_connectivity)
    state = vars(fitted) | {
        "init": model.init,
        "embedding_": embedding,
        "graph_": sparse.csr_matrix(graph.on_host(), (rows.shape[0],) * 2, np.float32),
        "graph_dists_": None,
        "_raw_data": rows,
        "_input_hash": _hash(rows),
        "_n_features_out": embedding.shape[1],
        "_n_neighbors": model.n_neighbors,
        "_sigmas": sigmas,
        "_rhos": rhos,
        "_supervised": y is not None,
        "_small_data": True,  # which means that there is no search index, so umap-learn scans the rows
    }
    stale = ("_knn_search_index", "_knn_indices", "_knn_dists")
    model.__dict__ = {name: value for name, value in state.items() if name not in stale}
    return model


def transform(original: Any, model: Any, X: Any, ensure_all_finite: Any = True) -> Any:
    require(model._small_data, "a model that has umap-learn's search index")
    # `set_params` may have changed the arguments since the fit.
    fitted = {"a": model._a, "b": model._b, "n_neighbors": model._n_neighbors}
    fitted |= {"n_components": model.embedding_.shape[1], "learning_rate": model._initial_alpha}
    mapper, queries = _mapper(model, model.transform_seed, **fitted, metric_kwds=model._metric_kwds), _rows(X)
    if not model._sparse_data:
        named = umap_.dist.named_distances[model.metric]
        require(named.__name__ == model._input_distance_func.__name__, "a metric that was set after the fit")
    if _hash(queries) == model._input_hash:
        return original(model, X)  # which only hands back `embedding_`
    require_range(model.embedding_)
    places = mapper.transform(queries, model._raw_data, model.embedding_)
    # From 0.6 on, umap-learn gives the input's floating type. It shows that for a model's own rows too.
    dtype = getattr(X, "dtype", None)
    keeps_type = hasattr(model, "_fit_transform_output") and dtype is not None and dtype.kind == "f"
    return places.astype(dtype, copy=False) if keeps_type else places


def _mapper(model: Any, random_state: Any, **overrides: Any) -> _Mapper:
    require(type(model)._fit_embed_data is umap_.UMAP._fit_embed_data, "a subclass's own layout")
    require(model.metric in _METRICS, f"metric={model.metric!r}")
    require(model.precomputed_knn[0] is None, "precomputed_knn")
    shared = {}
    for name, parameter in inspect.signature(umap_.UMAP).parameters.items():
        value = getattr(model, name, parameter.default)
        if name in _OUR_PARAMS:
            shared[name] = value
        else:
            require(value in (parameter.default, *_ALSO_ALLOWED.get(name, ())), f"{name}={value!r}")
    return _Mapper(**vars(ours.UMAP(**shared | overrides)._mapper(random_state)))


def _rows(X: Any) -> Any:
    rows = check_array(X, dtype=np.float32, accept_sparse="csr", order="C")
    require_range(rows)
    return sparse.csr_matrix(rows).sorted_indices() if sparse.issparse(rows) else rows


def _hash(rows: Any) -> Any:
    """Give the digest by which umap-learn knows its own rows. It has had its own function since 0.6."""
    return getattr(umap_, "_input_data_hash", umap_.joblib.hash)(rows)


def _scales(distances: Any, connectivity: float) -> tuple[Any, Any]:
    """Give each row's sigma and rho, by which an edge of length d weighs exp(-(d - rho) / sigma).

    Rho is the distance of the `connectivity`-th nearest distinct row. Sigma makes the weights add up to
    log2(n_neighbors). The kernel that makes the graph keeps neither, and only `inverse_transform` reads them.
    """
    count, k = distances.shape
    is_edge = np.isfinite(distances)
    lengths = np.maximum.accumulate(np.pad(np.where(is_edge, distances, 0), ((0, 0), (1, 0))), axis=1)
    place, fraction = (distances == 0).sum(axis=1) + int(connectivity), connectivity % 1
    below, above = (lengths[np.arange(count), np.minimum(place + step, k)] for step in (0, 1))
    rhos = below + fraction * (above - below)
    gaps, rates = np.maximum(lengths[:, 1:] - rhos[:, None], 0), np.zeros(count, np.float32)
    tiny = np.finfo(np.float32).eps
    most = 1 / np.maximum(_LEAST_SIGMA_SHARE * lengths.mean(axis=1), tiny**2)
    for _ in range(_NEWTON_STEPS):  # on the logarithm of the sum, which is convex in 1 / sigma
        weights = np.exp(-gaps * rates[:, None]) * is_edge
        total, slope = weights.sum(axis=1) + tiny, np.einsum("ij,ij->i", weights, gaps)
        step = np.log(total / math.log2(k + 1)) * total / np.maximum(slope, tiny**3)
        rates = np.clip(rates + step, most * tiny, most)
    return (1 / rates).astype(np.float32), rhos.astype(np.float32)
