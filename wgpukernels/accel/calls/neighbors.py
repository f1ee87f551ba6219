"""The searches of scikit-learn's neighbour estimators. Each uploads the fitted rows, so none is stale."""

import copy
from functools import partial
from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.validation import validate_data

from ...integrations.sklearn import NearestNeighbors
from ...integrations.sklearn._metrics import tree_metric
from .checks import require_range, require_search_metric


class _OneSearch(NearestNeighbors):
    """Our estimator, without the index that only repays many searches."""

    def _indexed(self, *_: Any) -> None:
        return None


def nearest(
    original: Any, model: Any, X: Any = None, n_neighbors: Any = None, return_distance: bool = True
) -> Any:
    k = model.n_neighbors if n_neighbors is None else n_neighbors
    return _search(original, model, X, "kneighbors", k, n_neighbors=k, return_distance=return_distance)


def within(
    original: Any,
    model: Any,
    X: Any = None,
    radius: Any = None,
    return_distance: bool = True,
    sort_results: bool = False,
) -> Any:
    options = {"return_distance": return_distance, "sort_results": sort_results}
    radius = model.radius if radius is None else radius
    return _search(original, model, X, "radius_neighbors", 1, radius=radius, **options)


def votes(original: Any, model: Any, X: Any) -> Any:
    # Given a function for the weights, scikit-learn counts the votes of whatever `kneighbors` finds.
    voter = copy.copy(model)
    voter.weights = partial(np.ones_like, dtype=np.float64)
    voter.kneighbors = partial(nearest, KNeighborsClassifier.kneighbors.__wrapped__, model)
    return original(voter, X)


def _search(original: Any, model: Any, X: Any, method: str, least_rows: int, **options: Any) -> Any:
    if model._tree is None:
        rows, metric, params = model._fit_X, model.effective_metric_, model.effective_metric_params_
    else:
        rows, (metric, params) = np.asarray(model._fit_X), tree_metric(model._tree)
    require_search_metric(metric)
    queries = rows if X is None else validate_data(model, X, accept_sparse="csr", reset=False)
    require_range(rows, queries)
    # One query of a few rows is enough for the original to refuse the arguments, and to show its dtype.
    small = copy.copy(model)
    small._fit_X = rows[:least_rows]
    vars(small).pop("feature_names_in_", None)
    sample = original(small, queries[:1], **options)
    search = _OneSearch(metric=metric, metric_params=params).fit(rows)
    found = getattr(search, method)(None if X is None else queries, **options)
    if not options["return_distance"]:
        return found
    (distances, ids), dtype = found, sample[0][0].dtype
    if distances.dtype != object:
        return distances.astype(dtype, copy=False), ids
    return np.fromiter((each.astype(dtype, copy=False) for each in distances), object, len(ids)), ids
