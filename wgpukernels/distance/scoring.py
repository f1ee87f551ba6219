"""Scoring queries against every row."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray, check_width, empty_result, real_matrix, real_rows, row_widths
from ..inputs.scalars import real_number
from ..inputs.sparse import is_sparse
from ..metrics import sparse_formulas
from ..metrics.formulas import inner_product
from ..metrics.resolution import for_operands, operand_rows
from ..metrics.spec import MetricSpec
from ..metrics.table import METRICS
from ..runtime.array import DeviceArray, device_for
from ..runtime.flags import flag
from ..runtime.submit.launcher import Batch
from ..tiles.all_pairs import AllPairs
from ..tiles.destination import destination_for
from ..tiles.layout import Dense
from ..tiles.streaming import Stream
from .masking import Masked
from .range_check import range_checked_afterwards
from .sparse_distances import sparse_distances

_SIZE_ADVICE = "score slices of the queries, or use knn if the best will do"

_SCORE = "cosine_score(sum, {}, params.metric_invalid)"
_COSINE = MetricSpec(
    "cosine similarity",
    METRICS["cosine"].formula._replace(finish=_SCORE.format("row_stats | column_stats")),
    invariance="row scale",
    sparse=sparse_formulas.COSINE._replace(finish=_SCORE.format("flags"), merge=None),
)
_PRODUCT = MetricSpec("inner product", inner_product(), sparse=sparse_formulas.inner_product())


def cosine_similarity(
    queries: ArrayLike,
    vectors: ArrayLike,
    *,
    normalized: bool = False,
    dims: ArrayLike | None = None,
    invalid: float = 0.0,
) -> AnyArray:
    """Score every vector by the cosine of its angle to each query.

    Parameters
    ----------
    queries : array_like or sparse matrix, (d,) or (n, d)
    vectors : array_like or sparse matrix, (m, d)
    normalized : bool
        Whether to trust that every row has norm 1. The score is then a plain inner product, with no check for
        zero vectors.
    dims : array_like, (m,), optional
        Each row's own width, if dense `vectors` holds rows of several widths, padded to the widest. Only rows
        that are as wide as the queries are scored.
    invalid : float
        The score of a pair with a zero vector, and of a row that `dims` leaves out.

    Returns
    -------
    float32 array, (m,) or (n, m)
        On the device if an argument is.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> scores = wk.cosine_similarity([1, 0], [[3, 4], [-2, 0], [0, 0]], invalid=-2)
    >>> [round(score, 3) for score in scores.tolist()]
    [0.6, -1.0, -2.0]
    """
    invalid = real_number("invalid", invalid)
    metric = _PRODUCT if flag("normalized", normalized) else replace(_COSINE, constants={"invalid": invalid})
    if dims is None:
        return _all_scores(metric, queries, vectors)
    left, right = real_rows("queries", queries), real_matrix("vectors", vectors)
    return _scores(metric, left, right, invalid, row_widths(dims, right))


def dot_product(queries: ArrayLike, vectors: ArrayLike) -> AnyArray:
    """Compute the inner product of each query with every vector.

    Parameters
    ----------
    queries : array_like or sparse matrix, (d,) or (n, d)
    vectors : array_like or sparse matrix, (m, d)

    Returns
    -------
    float32 array, (m,) or (n, m)
        On the device if an argument is.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> wk.dot_product([1, 2], [[3, 4], [-1, 0]]).tolist()
    [11.0, -1.0]
    """
    return _all_scores(_PRODUCT, queries, vectors)


def euclidean_distance(queries: ArrayLike, vectors: ArrayLike) -> AnyArray:
    """Compute the Euclidean distance from each query to every vector.

    Parameters
    ----------
    queries : array_like or sparse matrix, (d,) or (n, d)
    vectors : array_like or sparse matrix, (m, d)

    Returns
    -------
    float32 array, (m,) or (n, m)
        The distances, not squared. They are on the device if an argument is.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> wk.euclidean_distance([0, 0], [[3, 4], [0, 2]]).round(3).tolist()
    [5.0, 2.0]
    """
    return _all_scores(METRICS["euclidean"], queries, vectors)


def _all_scores(metric: MetricSpec, queries: ArrayLike, vectors: ArrayLike) -> AnyArray:
    if is_sparse(queries) or is_sparse(vectors):
        return sparse_distances({"queries": queries, "vectors": vectors}, metric, advice=_SIZE_ADVICE)
    right = real_matrix("vectors", vectors)
    return _scores(metric, real_rows("queries", queries, right.shape[1]), right)


def _scores(
    metric: MetricSpec,
    queries: AnyArray,
    vectors: AnyArray,
    invalid: float = 0.0,
    widths: AnyArray | None = None,
) -> AnyArray:
    device = device_for(queries, vectors, widths)
    check_width(device, queries=queries, vectors=vectors)
    resident = any(isinstance(array, DeviceArray) for array in (queries, vectors, widths))
    shape = (*queries.shape[:-1], len(vectors))
    out = empty_result(device if resident else None, shape, np.float32, _SIZE_ADVICE)
    if not out.size:
        return out
    batch, dim = Batch(device), min(queries.shape[-1], vectors.shape[1])
    metric = for_operands(metric, [queries, vectors])
    operands = operand_rows(metric, device, queries=queries, vectors=vectors)
    left, right = (rows.first_columns(dim) for rows in operands)
    layout = Dense(left.count, right.count)
    destination = destination_for(batch, layout, out, fresh=True)
    if widths is not None:
        destination = Masked(batch, destination, widths, queries.shape[-1], invalid)
    with range_checked_afterwards([left, right], layout, out):
        if left.count < batch.tuning.fewest_tiled(dim) and dim:
            stream = Stream(device.limits, batch.tuning, metric.formula, metric.params, dim)
            stream.score(batch, left, right, layout, destination, None)
        else:
            AllPairs(batch, metric, left, right, layout).run(destination, None)
    return out
