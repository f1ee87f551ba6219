"""What a search does in either kind of index: reading its arguments, and refining what the index finds."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray
from ..inputs.bits import bit_rows
from ..inputs.float32_conversion import float32_rows
from ..inputs.rows import Rows, WideRows
from ..inputs.scalars import factor, positive_int
from ..metrics.spec import MetricSpec
from ..neighbors.results import Neighbors
from .contents import Contents
from .filters import Eligible
from .refining import Refinement, Request
from .rotation import RotatedRows

# Finds this many of the nearest eligible rows to some queries. The flags are `resident` and `progress`.
Finder = Callable[[Rows, int, Eligible, bool, bool | None], Neighbors]


def search_index(
    metric: MetricSpec,
    contents: Contents,
    find: Finder,
    q: ArrayLike,
    k: int,
    allow: ArrayLike | None,
    oversample: float | None,
    progress: bool | None,
) -> Neighbors:
    given, k = contents.checked("q", q), positive_int("k", k)
    oversample = None if oversample is None else factor("oversample", oversample)
    if oversample and not contents.rows.finer:
        raise ValueError("oversample needs an index made with refine=, which scores the candidates again")
    queries, eligible = _queries(metric, contents, given), contents.eligible(allow)
    if not contents.rows.finer:
        return find(queries, k, eligible, not isinstance(given, np.ndarray), progress)

    def candidates(some: AnyArray, count: int, progress: bool | None) -> Neighbors:
        try:
            return find(_queries(metric, contents, some), count, eligible, False, progress)
        except ValueError:
            queries.refuse_bad_values()  # by its number among all the queries
            raise

    request = Request(given, k, oversample, progress, partial(_exact_queries, metric, contents), candidates)
    return Refinement(metric.exact, contents.rows, eligible, request).run()


def _queries(metric: MetricSpec, contents: Contents, given: AnyArray) -> Rows:
    rows, rotation = _exact_queries(metric, contents, given), contents.rows.rotation
    return RotatedRows(rows, rotation) if rotation else rows


def _exact_queries(metric: MetricSpec, contents: Contents, given: AnyArray) -> Rows:
    if metric.indexes_bits:
        return bit_rows("q", given, contents.rows.dim)
    if metric.invariance == "translation":  # the index's own shift takes the place of a call's
        given = np.asarray(given) if contents.shift else given
        wide = metric.is_wide and isinstance(given, np.ndarray)
        return (WideRows if wide else Rows)("q", given, contents.shift)
    return float32_rows(metric.invariance, q=given)[0]
