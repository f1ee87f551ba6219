"""Scoring queries against every row."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arguments import AnyArray, empty_result, real_matrix, real_number, real_rows
from ..inputs.float32_conversion import narrowed_rows
from ..metrics.table import METRICS, Metric
from ..runtime.array import DeviceArray, device_for
from ..runtime.launcher import Batch
from ..tiles.destination import destination_for
from ..tiles.layout import Dense
from ..tiles.streaming import Stream, is_few
from ..tiles.tiling import AllPairs, check_width
from .masking import Masked, row_widths

_SIZE_ADVICE = "score slices of the queries, or use knn if the best will do"

_COSINE = replace(METRICS["cosine"], finish="cosine_score(sum, row_note | column_note, params.p)")
assert METRICS["dot"].rescue
_PRODUCT = replace(
    METRICS["dot"], finish="sum", rescue=replace(METRICS["dot"].rescue, finish="times_pow2(sum, SHRINK)")
)


def cosine_similarity(
    queries: ArrayLike,
    vectors: ArrayLike,
    *,
    normalized: bool = False,
    dims: ArrayLike | None = None,
    invalid: float = 0.0,
) -> AnyArray:
    """Score one query (d,) or many (n, d) against `vectors` (m, d), as (m,) or (n, m).

    A pair with a zero vector scores `invalid`. `normalized=True` trusts every row to have norm 1.
    `dims` gives each row's own width in a padded store; a row not as wide as the queries scores `invalid`.
    """
    metric, invalid = _PRODUCT if normalized else _COSINE, real_number("invalid", invalid)
    if dims is None:
        return _scores(metric, *_operands(queries, vectors), invalid)
    left, right = real_rows("queries", queries), real_matrix("vectors", vectors)
    return _scores(metric, left, right, invalid, row_widths(dims, right))


def dot_product(queries: ArrayLike, vectors: ArrayLike) -> AnyArray:
    """Give the inner products of one query (d,) or many (n, d) with `vectors` (m, d), as (m,) or (n, m)."""
    return _scores(_PRODUCT, *_operands(queries, vectors))


def euclidean_distance(queries: ArrayLike, vectors: ArrayLike) -> AnyArray:
    """Give the distances from one query (d,) or many (n, d) to `vectors` (m, d), as (m,) or (n, m)."""
    return _scores(METRICS["euclidean"], *_operands(queries, vectors))


def _operands(queries: ArrayLike, vectors: ArrayLike) -> tuple[AnyArray, AnyArray]:
    right = real_matrix("vectors", vectors)
    return real_rows("queries", queries, right.shape[1]), right


def _scores(
    metric: Metric, queries: AnyArray, vectors: AnyArray, invalid: float = 0.0, widths: AnyArray | None = None
) -> AnyArray:
    device = device_for(queries, vectors, widths)
    check_width(device.limits, queries=queries, vectors=vectors)
    resident = any(isinstance(array, DeviceArray) for array in (queries, vectors, widths))
    shape = (*queries.shape[:-1], len(vectors))
    out = empty_result(device if resident else None, shape, np.float32, _SIZE_ADVICE)
    if not out.size:
        return out
    batch, dim = Batch(device), min(queries.shape[-1], vectors.shape[1])
    operands = narrowed_rows(metric.invariance, queries=queries, vectors=vectors)
    left, right = (rows.first_columns(dim) for rows in operands)
    layout = Dense(left.count, right.count)
    destination = destination_for(batch, layout, out, fresh=True)
    if widths is not None:
        destination = Masked(batch, destination, widths, queries.shape[-1], invalid)
    if is_few(left.count, dim) and dim:
        Stream(batch, metric, invalid, dim).score(left, right, destination, None)
    else:
        AllPairs(batch, metric, invalid, left, right, layout).run(destination, None)
    return out
