"""SciPy's `cdist` and `pdist`."""

import inspect
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial import distance

import wgpukernels as wk

from .checks import require, require_range
from .widening import mend, mirror


def cdist(
    original: Any, XA: Any, XB: Any, metric: Any = "euclidean", *, out: Any = None, **options: Any
) -> Any:
    rows = np.asarray(XA), np.asarray(XB)
    out = _distances(wk.cdist, rows, (len(XA), len(XB)), metric, out, options)
    if np.array_equal(*rows):
        mirror(out)
    return out


def pdist(original: Any, X: Any, metric: Any = "euclidean", *, out: Any = None, **options: Any) -> Any:
    return _distances(wk.pdist, [np.asarray(X)], (len(X) * (len(X) - 1) // 2,), metric, out, options)


def _distances(
    function: Any, rows: Any, shape: tuple[int, ...], metric: Any, out: Any, options: dict[str, Any]
) -> Any:
    # Ours take more than SciPy's do, and those calls must still fail as they would without us.
    require(isinstance(metric, str) and metric.lower() in distance._METRIC_ALIAS, f"metric={metric!r}")
    require(options.keys() <= {"p", "w", "V", "VI"}, f"one of the options {', '.join(options)}")
    require(all(each.ndim == 2 for each in rows), "input that is not 2-D")
    require(all(each.dtype.itemsize <= 8 for each in rows), "longdouble")
    require_range(*rows, *(options[name] for name in ("w", "V", "VI") if options.get(name) is not None))
    out = np.empty(shape) if out is None else out
    require(isinstance(out, np.ndarray) and out.dtype == np.float64 and out.flags.c_contiguous, "such an out")
    name = distance._METRIC_ALIAS[metric.lower()].canonical_name
    if name == "seuclidean" and options.get("V") is None:  # ours would warn of it, and SciPy's does not
        require(np.ptp(np.vstack(rows), axis=0).all(), "a constant column")
    function(*rows, metric, out=out, **options)
    mend(out, rows[0], rows[-1], name, partial(inspect.unwrap(distance.cdist), metric=name, **options))
    return out
