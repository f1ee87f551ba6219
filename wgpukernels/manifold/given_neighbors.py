"""Checking a neighbour graph that a user has found already."""

from typing import Any

import numpy as np

from ..inputs.arrays import any_array, real_matrix
from ..runtime.host import Array


def checked_neighbors(given: Any, count: int, k: int) -> tuple[Array, Array]:
    """Give the first `k` distances and ids of a result of `knn_graph`. A place with no row is at inf."""
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise TypeError(
            f"neighbors must be a result of knn_graph, (distances, ids), got {type(given).__name__}"
        )
    distances = np.asarray(real_matrix("neighbors.distances", given[0]))
    ids = np.asarray(any_array("neighbors.ids", given[1]))
    if ids.dtype.kind not in "iu":
        raise TypeError(f"neighbors must be (distances, ids), and its ids have dtype {ids.dtype}")
    if distances.shape != ids.shape or len(ids) != count or ids.shape[1] < k:
        raise ValueError(
            f"neighbors must list at least n_neighbors - 1 = {k} others for each of the {count:,} rows of x, "
            f"got shapes {distances.shape} and {ids.shape}"
        )
    ids = ids[:, :k].astype(np.int64)
    with np.errstate(over="ignore"):
        distances = np.where(ids < 0, np.float32(np.inf), distances[:, :k].astype(np.float32))
    ordered = np.sort(ids, axis=1)
    faults = {
        "lists a row that x does not have": ids >= count,
        "lists the row itself, which knn_graph never does": ids == np.arange(count)[:, None],
        "lists a row twice": (ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0),
        "has a distance that is NaN or out of order": np.isnan(distances)
        | (distances < np.maximum.accumulate(distances, axis=1)),
    }
    for fault, is_bad in faults.items():
        if is_bad.any():
            raise ValueError(f"row {is_bad.any(axis=1).argmax()} of neighbors {fault}")
    return distances, ids
