"""The searches of scikit-learn's neighbour estimators. Each uploads the fitted rows, so none is stale."""

import copy
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.validation import validate_data

from ...integrations.sklearn import NearestNeighbors
from ...integrations.sklearn._metrics import tree_metric
from ...integrations.sklearn._neighbors import ragged
from .checks import require_range, require_search_metric


class _OneSearch(NearestNeighbors):
    """Our estimator, without the index that only repays many searches."""

    def _indexed(self, *_: Any) -> None:
        return None


def nearest(
    original: Any, model: Any, X: Any = None, n_neighbors: Any = None, return_distance: bool = True
) -> Any:
    k = model.n_neighbors if n_neighbors is None else n_neighbors
    search, queries, sample = _prepare(original, model, X, k, k, return_distance)
    distances, ids = search.kneighbors(search._fit_X if X is None else queries, k + (X is None))
    if X is None:
        # Each row leaves itself out. If its copies have crowded it out, scikit-learn drops the first of them.
        is_other = ids != np.arange(len(ids))[:, None]
        is_other[is_other.all(axis=1), 0] = False
        distances, ids = (each[is_other].reshape(-1, k) for each in (distances, ids))
    return (distances.astype(sample[0].dtype, copy=False), ids) if return_distance else ids


def within(
    original: Any,
    model: Any,
    X: Any = None,
    radius: Any = None,
    return_distance: bool = True,
    sort_results: bool = False,
) -> Any:
    search, queries, sample = _prepare(original, model, X, 1, radius, return_distance, sort_results)
    offsets, distances, ids = search._hits(queries, model.radius if radius is None else radius)
    if not sort_results:  # by row number, as scikit-learn's scan gives them
        hits = csr_array((distances, ids, offsets), (len(offsets) - 1, model.n_samples_fit_)).sorted_indices()
        distances, ids = hits.data, hits.indices.astype(np.intp, copy=False)
    if not return_distance:
        return ragged(ids, offsets)
    return ragged(distances.astype(sample[0][0].dtype, copy=False), offsets), ragged(ids, offsets)


def votes(original: Any, model: Any, X: Any) -> Any:
    # Given a function for the weights, scikit-learn counts the votes of whatever `kneighbors` finds.
    voter = copy.copy(model)
    voter.weights = partial(np.ones_like, dtype=np.float64)
    voter.kneighbors = partial(nearest, KNeighborsClassifier.kneighbors.__wrapped__, model)
    return original(voter, X)


def _prepare(original: Any, model: Any, X: Any, least_rows: int, *options: Any) -> tuple[Any, Any, Any]:
    """Give our search of the model's rows, the checked queries, and the original's result for one of them.

    For that one it searches only `least_rows`, which is enough to refuse `options` and to show its dtype.
    """
    if model._tree is None:
        rows, metric, params = model._fit_X, model.effective_metric_, model.effective_metric_params_
    else:
        rows, (metric, params) = np.asarray(model._fit_X), tree_metric(model._tree)
    require_search_metric(metric)
    queries = rows if X is None else validate_data(model, X, accept_sparse="csr", reset=False)
    require_range(*([rows] if queries is rows else [rows, queries]))
    small = copy.copy(model)
    small._fit_X = rows[:least_rows]
    vars(small).pop("feature_names_in_", None)
    sample = original(small, queries[:1], *options)
    return _OneSearch(metric=metric, metric_params=params).fit(rows), None if X is None else queries, sample
