"""Faiss's forms of a search's filter and results."""

import math
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from ._twin import Twin, view

_LARGEST = float(np.finfo(np.float32).max)
# Bounds on relative error: of squaring a float32 square root, and of a squared distance as a whole.
_ROOT_ERROR, _DISTANCE_ERROR = 2.0**-21, 2.0**-16


def array_at(pointer: Any, dtype: type, *shape: int) -> NDArray[Any]:
    """Give the array behind a pointer that Faiss's Python code has made."""
    array = faiss.rev_swig_ptr(pointer, math.prod(shape))
    if array.dtype != dtype:
        raise ValueError(f"an array is {array.dtype}, not {np.dtype(dtype)}")
    return np.asarray(array).reshape(shape)


def scores_of(distances: NDArray[Any], metric: str, dim: int) -> NDArray[Any]:
    """Turn our distances into Faiss's squared distances, inner products or counts of bits."""
    if metric == "hamming":
        return np.asarray(np.rint(distances * dim))
    if metric == "dot":
        return np.asarray(0 - distances)
    if metric == "sqeuclidean":
        return distances
    # Rows of whole numbers are a whole number apart, which taking a root and squaring it must not spoil.
    with np.errstate(over="ignore", invalid="ignore"):
        squares = distances * distances
        whole = np.rint(squares)
        return np.asarray(np.where(np.abs(squares - whole) <= _ROOT_ERROR * squares, whole, squares))


def pad(scores: NDArray[Any], labels: NDArray[Any], metric: str) -> NDArray[Any]:
    """Fill the places without a hit as Faiss does. To Faiss, a score that overflows is no hit either."""
    worst = {"hamming": 2.0**31 - 1, "dot": -_LARGEST}.get(metric, _LARGEST)
    missing = (labels < 0) | (scores == (-np.inf if metric == "dot" else np.inf))
    labels[missing] = -1
    return np.where(missing, np.float64(worst), scores) if missing.any() else scores


def selected_rows(params: Any, id_map: Any, total: int) -> NDArray[Any] | None:
    """Give the numbers of the rows that the selector in `params` passes, or None if there is no selector."""
    if params is None or params.sel is None:
        return None
    # The attribute loses the selector's class, but Faiss keeps the object that it was given.
    selector = getattr(params, "_sp_field_refs", {}).get("sel", params.sel)
    if isinstance(selector, faiss.IDSelectorArray):  # it would read its whole array for each row
        listed = faiss.rev_swig_ptr(selector.ids, selector.n) if selector.n else []
        return np.flatnonzero(np.isin(view(id_map) if id_map else np.arange(total), listed))
    if id_map and not isinstance(selector, faiss.IDSelectorTranslated):
        selector = faiss.IDSelectorTranslated(id_map, selector)
    # Faiss applies the selector, of whatever kind, in a search that every row would satisfy.
    probe, zeros = faiss.IndexFlatL2(1), np.zeros((total, 1), np.float32)
    probe.add(zeros)
    return np.asarray(probe.range_search(zeros[:1], 1, params=faiss.SearchParameters(sel=selector))[2])


def strictly_within(
    twin: Twin, gpu: Any, queries: NDArray[Any], threshold: float, allow: NDArray[Any] | None
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Give each query's count of hits, and the hits' scores and row numbers, in the order of the rows."""
    metric, dim, threshold = twin.metric, twin.native.d, float(np.float32(threshold))
    radius = {"dot": -threshold, "hamming": max(threshold - 0.5, 0) / dim}.get(metric)
    radius = max(threshold * (1 + _DISTANCE_ERROR), 0) ** 0.5 if radius is None else radius
    offsets, distances, rows = gpu.radius_search(queries, radius, allow=allow, progress=False)
    scores, owners = scores_of(distances, metric, dim), np.repeat(np.arange(len(queries)), np.diff(offsets))
    if metric == "euclidean":  # a root cannot tell a hit on the boundary from one just inside it
        close = np.flatnonzero(scores > threshold * (1 - _DISTANCE_ERROR))
        differences = twin.storage.reconstruct_batch(rows[close]).astype(np.float64) - queries[owners[close]]
        scores[close] = np.einsum("ij,ij->i", differences, differences)
    hits = np.flatnonzero(scores > threshold if metric == "dot" else scores < threshold)
    hits = hits[np.argsort(owners[hits] * twin.native.ntotal + rows[hits])]
    return np.bincount(owners[hits], minlength=len(queries)), scores[hits], rows[hits]
