"""Faiss's functions that make or read an index, and `knn`."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import faiss
import numpy as np

import wgpukernels as wk

from ._conventions import pad, scores_of
from ._fallback import attempt
from ._indexes import adopted
from ._proxies import Proxy

_MAKERS = (
    *("index_factory", "read_index", "deserialize_index", "clone_index"),
    *("index_binary_factory", "read_index_binary", "deserialize_index_binary", "clone_binary_index"),
)
_READERS = ("write_index", "serialize_index", "vector_to_array", "vector_float_to_array")
_KNN_METRICS = {faiss.METRIC_L2: "sqeuclidean", faiss.METRIC_INNER_PRODUCT: "dot"}


def _adopting(function: Callable[..., Any]) -> Callable[..., Any]:
    return wraps(function)(lambda *arguments, **options: adopted(function(*arguments, **options)))


def _reading(function: Callable[..., Any]) -> Callable[..., Any]:
    """Bring Faiss's side up to date before the call. Inside it, Faiss would swallow a Ctrl-C."""

    @wraps(function)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        natives = [each._in_faiss() if isinstance(each, Proxy) else each for each in arguments]
        return function(*natives, **options)

    return wrapper


def _downcasting(function: Callable[[Any], Any], base: type) -> Callable[[Any], Any]:
    @wraps(function)
    def wrapper(index: Any) -> Any:
        if isinstance(index, Proxy) and isinstance(index, base):
            return index
        if isinstance(cast := adopted(function(index)), Proxy):
            cast._twin.leave_to_faiss()  # whatever holds the original can still change it
        return cast

    return wrapper


FUNCTIONS = {
    **{name: _adopting(_reading(getattr(faiss, name))) for name in _MAKERS},
    **{name: _reading(getattr(faiss, name)) for name in _READERS},
    "downcast_index": _downcasting(faiss.downcast_index, faiss.Index),
    "downcast_IndexBinary": _downcasting(faiss.downcast_IndexBinary, faiss.IndexBinary),
}


@wraps(faiss.knn)
def knn(xq: Any, xb: Any, k: int, metric: int = faiss.METRIC_L2, metric_arg: float = 0.0) -> Any:
    xq, xb = np.ascontiguousarray(xq, np.float32), np.ascontiguousarray(xb, np.float32)

    def search() -> Any:
        name = _KNN_METRICS[metric]
        distances, labels = map(np.asarray, wk.knn(xq, xb, k, name, progress=False))
        scores = pad(scores_of(distances, name, xq.shape[1]), labels, name)
        return scores.astype(np.float32, copy=False), labels

    lacking = None if metric in _KNN_METRICS else f"metric={metric}"
    is_usual = xq.ndim == xb.ndim == 2 and xq.size and xb.size and isinstance(k, int)
    found = is_usual and attempt("faiss.knn", len(xq) * xb.size, lacking, search)
    return found or faiss.knn(xq, xb, k, metric, metric_arg)
