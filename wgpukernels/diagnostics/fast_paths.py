"""Running, on small arrays, the kernels that only large calls choose."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..clustering.dense_data import DenseData
from ..clustering.lloyd import Lloyd
from ..factorization.products import Matrix, Multiplier
from ..graph.spanning_tree import tree_edges
from ..inputs.arrays import AnyArray, to_device
from ..inputs.rows import Rows
from ..metrics.resolution import operand_rows, resolve_metric
from ..metrics.table import METRICS
from ..neighbors.exact import ExactSearch
from ..neighbors.forest import Forest
from ..neighbors.int8_prefilter import int8_prefilter
from ..neighbors.plan import ExactPass
from ..neighbors.self_search import DenseSelfSearch
from ..runtime.device import current_device
from ..runtime.host import Array
from ..runtime.memory.storage import upload_table
from ..runtime.memory.transfer import download
from ..runtime.submit.launcher import Batch
from ..selection.keys import key_of
from ..selection.lists import Wanted
from ..tiles.all_pairs import AllPairs
from ..tiles.destination import DeviceDestination
from ..tiles.layout import Dense


def distances_by_products(x: Array, metric: str, *, units: bool) -> Array:
    """Give the distances between the rows as a large resident call does, in registers or on matrix units."""
    sizes = {"expansion_terms": 0, "expansion_rows": 0, "expansion_dim": 0, "expansion_units_share": 1}
    return _distances(to_device(x), metric, float_units=units, **sizes)


def rounded_first_distances(x: Array) -> Array:
    """Give the Euclidean distances between wide rows, in float32 and then exactly where that falls short."""
    return _distances(x, "euclidean", rounding_terms=0)


def _distances(x: AnyArray, name: str, **tuning: Any) -> Array:
    device = current_device()
    batch, metric = Batch(device, replace(device.tuning, **tuning)), resolve_metric(name, {}, [x])
    (rows,), layout = operand_rows(metric, device, x=x), Dense(len(x), len(x))
    out = to_device(np.zeros(layout.shape))
    AllPairs(batch, metric, rows, rows, layout).run(DeviceDestination(batch, layout, out), False)
    return np.asarray(out)


def gram_on_units(x: Array) -> Array:
    """Give `x.T @ x` as NMF computes it on matrix units. Both sides of `x` are multiples of its padding."""
    device = current_device()
    batch = Batch(device, replace(device.tuning, float_units=True))
    matrix = Matrix(upload_table(device, x.ravel()), *x.shape)
    gram = Multiplier(batch).multiply(matrix, matrix, batch.scratch(matrix.columns**2).buffer)
    return download(batch, gram.span).view(np.float32).reshape(gram.rows, gram.columns)


def int8_prefiltered_ids(queries: Array, vectors: Array, k: int, metric: str, **tuning: Any) -> Array:
    """Give the nearest rows. A query that is left unproven has an id past the last row."""
    device = current_device()
    batch = Batch(device, replace(device.tuning, few_queries=0, **tuning))
    prefilter = int8_prefilter(device.limits, batch.tuning, METRICS[metric], vectors.shape[1])
    assert prefilter
    search = ExactSearch(batch, METRICS[metric], Rows("vectors", vectors))
    chunk = Rows("queries", queries).stage(batch, range(len(queries)))
    lists = search.run(ExactPass(prefilter, prefilter.ranked_for(k)), chunk, Wanted(k))
    return download(batch, lists.span)[1::2].reshape(-1, k)


def pruned_ids(queries: Array, vectors: Array, k: int) -> tuple[Array, Array]:
    """Give the nearest rows by k-d trees, and the number within distance 1."""
    device, metric = current_device(), resolve_metric("euclidean", {}, [queries, vectors])
    left, right = operand_rows(metric, device, queries=queries, vectors=vectors)
    batch, forest = Batch(device), Forest(device, device.tuning, metric, right)
    chunk = left.stage(batch, range(left.count))
    lists = forest.nearest(batch, chunk, forest.untried(left.count, k))
    counts = forest.count(batch, chunk, forest.untried(left.count, radius=1))
    return download(batch, lists.span)[1::2].reshape(-1, k), counts


def spanning_lengths(x: Array, min_samples: int, **tuning: Any) -> Array:
    """Give the lengths of the Euclidean spanning tree, by the passes of exact search that `tuning` allows."""
    device, metric = current_device(), resolve_metric("euclidean", {}, [x])
    batch, (rows,) = Batch(device, replace(device.tuning, **tuning)), operand_rows(metric, device, x=x)
    search = DenseSelfSearch(batch, metric, rows, key_of(np.inf), resident=False)
    return tree_edges(search, min_samples, False)[2]


def int8_shortlisted_labels(x: Array, centres: Array, **tuning: Any) -> Array:
    device, labels = current_device(), np.empty(len(x), np.int64)
    batch = Batch(device, replace(device.tuning, int8_prefilter=True, int8_dim=0, int8_centres=0, **tuning))
    data = DenseData(batch, x, None, len(centres), cosine=False)
    data.keep()
    data.fit_scale(centres)
    Lloyd(data, len(centres)).measure(data.centres_of(centres), labels)
    return labels
