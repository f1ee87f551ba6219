"""ColBERT's late-interaction score: `maxsim`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray, empty_result, real_matrix
from ..inputs.ids import whole_numbers
from ..inputs.rows import Rows
from ..runtime.array import DeviceArray, device_for
from ..runtime.host import Array
from ..runtime.limits import runs_within, split
from ..runtime.progress import progress_bar
from ..runtime.submit.launcher import Batch
from ..tiles.destination import destination_for
from ..tiles.layout import Block, Dense
from .reducing.groups import Groups
from .reducing.job import Job, read_operands
from .reducing.table import REDUCTIONS, Term
from .reducing.totals import reduce_rows

# One thread adds up a query's rows, within `LOOP_BUDGET`.
_MOST_QUERY_ROWS = 32_768
# The metric "dot" is minus the inner product.
_PRODUCT = Term("0.0 - d")


def maxsim(queries: Any, tokens: ArrayLike, lengths: ArrayLike, *, progress: bool | None = None) -> AnyArray:
    """Score documents against queries, where each is a set of vectors, as ColBERT does.

    A score is the sum, over a query's rows, of the largest inner product with any of the document's rows.

    Parameters
    ----------
    queries : array_like, (t, d), or a list of those, or (n, t, d)
        One query, or several. Those in a list may have different lengths.
    tokens : array_like, (total, d)
        The documents' rows, end to end. Keep them on the device, from `to_device`, to score them often.
    lengths : array_like of int, (documents,)
        The number of rows in each document.
    progress : bool, optional
        Whether to show a progress bar. By default long work shows one on a terminal.

    Returns
    -------
    float32 array, (documents,) or (n, documents)
        Higher is more alike, and an empty document scores -inf. It is on the device if an input is.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> wk.maxsim([[1, 0], [0, 1]], [[3, 0], [0, 2], [1, 1]], [2, 1]).tolist()
    [5.0, 2.0]
    """
    listed = _listed(queries)
    arguments = (*(listed or [queries]), tokens, lengths)
    batch, matrix = Batch(device := device_for(*arguments)), real_matrix("tokens", tokens)
    rows, query_starts = _query_rows(queries, listed, matrix.shape[1])
    spec, (left, right) = read_operands(device, "dot", {}, False, queries=rows, tokens=matrix)
    assert isinstance(left, Rows) and isinstance(right, Rows)
    sizes = whole_numbers("lengths", lengths)
    if (total := sizes.sum(dtype=np.float64)) != right.count:
        raise ValueError(f"lengths must add up to the {right.count:,} rows of tokens, got {total:,.0f}")
    longest = int(np.diff(query_starts).max(initial=1))
    if longest > (most := min(_MOST_QUERY_ROWS, left.partition(device.limits).longest)):
        raise ValueError(f"a query has {longest:,} rows, and the limit is {most:,}")

    layout = Dense(len(query_starts) - 1, len(sizes))
    resident = any(isinstance(each, DeviceArray) for each in arguments)
    shape = layout.shape[listed is None :]
    out = empty_result(device if resident else None, shape, np.float32, "score fewer queries at a time")
    destination, first_token = destination_for(batch, layout, out, fresh=True), 0
    with progress_bar(progress, "pairs", left.count * right.count, brief=False) as advance:
        # All the totals of one query must be on the device together.
        for documents in split(range(len(sizes)), device.limits.chunk_words // max(longest, 4)):
            groups = Groups(sizes[documents.start : documents.stop])
            columns = range(first_token, first_token := first_token + int(groups.sizes.sum()))
            job = Job(batch, spec, (left, right.only(columns)), groups, REDUCTIONS["max"], _PRODUCT, advance)
            for some in runs_within(query_starts, range(layout.rows), job.most_rows, job.most_rows):
                starts = query_starts[some.start : some.stop + 1]
                rows_of_some = range(starts[0], starts[-1])
                reduce_rows(job, rows_of_some, destination, Block(some, documents), starts - starts[0])
        destination.finish()
    return out


def _listed(queries: Any) -> list[Any] | None:
    """Give several queries as a list, or None if this is one query."""
    if getattr(queries, "ndim", None) == 3:
        return list(queries)
    is_column = getattr(queries, "ndim", None) == 1 and queries.dtype == object
    if is_column or isinstance(queries, list | tuple):
        listed = list(queries)
        if not listed or getattr(listed[0], "ndim", None) == 2 or np.array(listed[0], object).ndim == 2:
            return listed
    return None


def _query_rows(queries: Any, listed: list[Any] | None, dim: int) -> tuple[AnyArray, Array]:
    """Give the queries' rows end to end, and where each query starts."""
    if listed is None:
        rows = real_matrix("queries", queries)
        return rows, np.array([0, len(rows)])
    matrices = [np.asarray(real_matrix(f"queries[{number}]", each)) for number, each in enumerate(listed)]
    for number, each in enumerate(matrices):
        if each.shape[1] != dim:
            raise ValueError(
                f"queries[{number}] must have {dim} columns, as tokens does, got shape {each.shape}"
            )
    return np.concatenate([np.empty((0, dim), np.float32), *matrices]), np.cumsum([0, *map(len, matrices)])
