"""Checks of spanning trees, and of the clustering by density that shares their kernels."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ... import dbscan
from ..fast_paths import spanning_lengths
from .oracles import FORMULAS, Check, all_pairs, error_of, points

_MIN_SAMPLES = 3
# For each pass of exact search, a tuning under which it finds the edges between clusters.
_PASSES: dict[str, dict[str, Any]] = {
    "k-d trees": dict.fromkeys(("tree_rows", "tree_queries", "tree_pairs", "kept_tree_pairs"), 0),
    "prefilter": {"prefilter_rows_per_group": 4},
    "int8 prefilter": {
        **dict.fromkeys(("int8_terms", "int8_queries", "int8_dim"), 0),
        **dict.fromkeys(("int8_prefilter", "matrix_units"), True),
        "int8_rows_per_group": 1,
    },
}


def _check_spanning_tree(tuning: dict[str, Any]) -> float:
    """Compare the lengths with those of Prim's algorithm."""
    x = points(500, 50)[:, :3] + 9 * points(5, 51)[:, :3].repeat(100, axis=0)
    distances = all_pairs(FORMULAS["euclidean"], x, x)
    cores = np.sort(distances)[:, _MIN_SAMPLES - 1]
    distances = np.maximum(distances, np.maximum.outer(cores, cores))
    nearest, row, lengths = np.full(len(x), np.inf), 0, []
    for _ in x[1:]:
        nearest[row] = distances[:, row] = np.inf
        row = int(np.minimum(nearest, distances[row], out=nearest).argmin())
        lengths.append(nearest[row])
    return error_of(spanning_lengths(x, _MIN_SAMPLES, **tuning), np.sort(lengths))


def _check_dbscan() -> float:
    """Count wrong labels. Each whole number is there 20 times, in three runs whose ends are border rows."""
    numbers = np.arange(300) // 20
    fit = dbscan((numbers + numbers // 5)[:, None], 1, 25, sample_weight=0.5)
    return float(np.count_nonzero((fit.labels != numbers // 5) | (fit.core == (numbers % 5 % 4 == 0))))


def checks() -> Iterator[Check]:
    for name, tuning in _PASSES.items():
        yield Check(f"spanning_tree, {name}", partial(_check_spanning_tree, tuning))
    yield Check("dbscan", _check_dbscan, 0)
