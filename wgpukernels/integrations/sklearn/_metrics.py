"""Reading scikit-learn's ways to name a metric."""

from typing import Any

import numpy as np
from sklearn.metrics import DistanceMetric

from ... import Metric
from ...inputs.sparse import is_sparse
from ...metrics.resolution import metric_name
from ...metrics.table import METRICS

_OWN_ALIASES = {"p": "minkowski", "infinity": "chebyshev", "sokalmichener": "rogerstanimoto"}
_METRICS_BY_POWER = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
# Aliases that `effective_metric_` keeps as they were spelt, as scikit-learn's does. "tanimoto" must stay for
# another reason too: it refuses values other than 0 and 1, which "jaccard" accepts.
_KEPT_ALIASES = ("l1", "manhattan", "tanimoto")
_NEEDED_PARAMS = {"seuclidean": "V", "mahalanobis": "VI"}


def effective_metric(
    given: Any,
    params: dict[str, Any] | None,
    p: float = 2,
    *,
    from_rows: bool = False,
    params_name: str = "metric_params",
) -> tuple[str | Metric, dict[str, Any]]:
    """Give the library's metric and options for an estimator's `metric`, `metric_params` and `p`.

    With `from_rows`, a missing `V` or `VI` is left for the call to estimate.
    """
    options = dict(params or {})
    if isinstance(given, Metric):
        return given, options
    if isinstance(given, DistanceMetric):
        given, options = _name_and_options(given)
    if given == "precomputed":
        raise ValueError("metric must not be 'precomputed' here, since this call needs the rows themselves")
    name = metric_name(_OWN_ALIASES.get(str(given), given))
    if name is None:
        raise ValueError(f"metric must be one of {', '.join(sorted(METRICS))}, got {given!r}")
    metric = given if given in _KEPT_ALIASES else name
    if metric == "minkowski" and options.setdefault("p", p) in _METRICS_BY_POWER:
        metric = _METRICS_BY_POWER[options.pop("p")]
    if metric == "mahalanobis" and "V" in options:
        options["VI"] = np.linalg.inv(options.pop("V"))
    if not from_rows and (needed := _NEEDED_PARAMS.get(metric)) and options.get(needed) is None:
        raise ValueError(f"metric={metric!r} needs {params_name}={{{needed!r}: ...}}")
    return metric, {name: value for name, value in options.items() if value is not None}


def comparable(rows: Any, metric: str | Metric) -> Any:
    """Give rows as the library's metric must get them: scikit-learn's dice is boolean, and SciPy's is not."""
    return rows != 0 if metric == "dice" else rows


def defined_distance(metric: str | Metric) -> str:
    """Give WGSL for the distance `d` in `cdist_reduce`, with a search's value where a zero row makes it NaN.

    That is 1 for an angle, and otherwise 0.
    """
    if (spec := METRICS.get(str(metric_name(metric)))) and spec.formula.search_finish != "{}":
        return f"select(d, {float(spec.family.is_angular)}, (bitcast<u32>(d) << 1u) > 0xff000000u)"
    return "d"


def check_domain(rows: Any, metric: str | Metric) -> None:
    """Refuse an `X` that the metric cannot take, such as places in degrees."""
    if (spec := METRICS.get(str(metric))) and spec.check and not is_sparse(rows):
        spec.check("X", rows)


def tree_metric(tree: Any) -> tuple[str, dict[str, Any]]:
    """Give the name and the options of the metric that a `KDTree` or `BallTree` was built with."""
    return _name_and_options(next(each for each in tree.__getstate__() if isinstance(each, DistanceMetric)))


def _name_and_options(metric: Any) -> tuple[str, dict[str, Any]]:
    """Read a `DistanceMetric`, which shows its name only in its class and its options only in its state."""
    name = type(metric).__name__.partition("Distance")[0].lower()
    p, vector, matrix, *_ = metric.__getstate__()
    options = {
        "minkowski": {"p": p, "w": vector if len(vector) else None},
        "seuclidean": {"V": vector},
        "mahalanobis": {"VI": matrix},
    }
    return name, options.get(name, {})
