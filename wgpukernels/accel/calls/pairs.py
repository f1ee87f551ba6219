"""scikit-learn's calls over all pairs of rows: distances, silhouettes and densities."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, check_X_y, validate_data

from ...integrations import sklearn as ours
from ...integrations.sklearn._density import log_height, sklearn_log_height
from ...integrations.sklearn._metrics import tree_metric
from .checks import require_range, require_search_metric
from .widening import mend, mirror

_SAMPLE_ROWS = 2


def distances(original: Any, X: Any, Y: Any = None, metric: Any = "euclidean", **options: Any) -> Any:
    is_square = Y is None or Y is X
    rows = [check_array(each, accept_sparse="csr") for each in ([X] if is_square else [X, Y])]
    require_range(*rows)
    # A few rows are enough for the original to refuse or warn of the arguments, and to show its dtype.
    sample = original(*(each[:_SAMPLE_ROWS] for each in rows), metric=metric, **options)
    out = ours.pairwise_distances(rows[0], rows[-1], metric, **options).astype(sample.dtype, copy=False)
    if out.dtype == np.float64:
        mend(out, rows[0], rows[-1], metric, partial(original, metric=metric, **options))
    if is_square:
        mirror(out)
        np.fill_diagonal(out, 0)
    return out


def silhouettes(original: Any, X: Any, labels: Any, *, metric: Any = "euclidean", **options: Any) -> Any:
    rows, labels = check_X_y(X, labels, accept_sparse="csr")
    require_range(rows)
    require_search_metric(metric)
    sample = original(rows[: _SAMPLE_ROWS + 1], [0, 0, 1], metric=metric, **options)
    return ours.silhouette_samples(rows, labels, metric=metric, **options).astype(sample.dtype, copy=False)


def densities(original: Any, model: Any, X: Any) -> Any:
    queries, tree = validate_data(model, X, dtype=np.float64, reset=False), model.tree_
    metric, options = tree_metric(tree)
    require_search_metric(metric)
    require_range(queries, tree.data, model.bandwidth_)
    density = ours.KernelDensity(
        bandwidth=model.bandwidth_, kernel=model.kernel, metric=metric, metric_params=options
    ).fit(
        np.asarray(tree.data),
        sample_weight=None if tree.sample_weight is None else np.asarray(tree.sample_weight),
    )
    # scikit-learn scales the cosine kernel in another way than we do, and its way is wanted here.
    kernel = model.kernel, model.bandwidth_, queries.shape[1]
    return density.score_samples(queries) + (sklearn_log_height(*kernel) - log_height(*kernel))
