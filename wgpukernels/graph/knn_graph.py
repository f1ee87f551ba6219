"""Each row's nearest other rows: `knn_graph`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.scalars import positive_int
from ..inputs.sparse import is_sparse
from ..metrics.custom import Metric
from ..neighbors.nearest import nearest
from ..neighbors.operands import dense_search_operands, sparse_search_operands
from ..neighbors.results import Neighbors
from ..neighbors.sparse_search import SparseSearch
from ..runtime.flags import flag
from .approximate import ApproximateGraph


def knn_graph(
    x: ArrayLike,
    k: int,
    metric: str | Metric = "euclidean",
    *,
    exact: bool = True,
    packed: bool | int = False,
    progress: bool | None = None,
    **kwargs: Any,
) -> Neighbors:
    """Find the `k` nearest other rows to each row of `x`.

    A row is never its own neighbour, though its copies are.

    Parameters
    ----------
    x : array_like or sparse matrix, (n, d)
    k : int
        The number of neighbours. Places past the n - 1 other rows hold the distance inf and the id -1.
    metric, packed, **kwargs
        As in `cdist`.
    exact : bool
        False goes through a graph index, which is faster for many long rows and misses about 1.5% of the
        neighbours. The distances are still true ones. Rows that no such index suits are searched exactly.
    progress : bool, optional
        Whether to show a progress bar. By default long work shows one on a terminal.

    Returns
    -------
    Neighbors
        `distances` and `ids`, each (n, k), nearest first, and on the device if `x` is. Ties go to the lower
        row number.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> wk.knn_graph([[0], [0], [5]], 1).ids.tolist()
    [[1], [0], [0]]
    """
    k, is_exact = positive_int("k", k), flag("exact", exact)
    if is_sparse(x):
        batch, spec, rows, resident = sparse_search_operands({"x": x}, metric, kwargs, packed)
        return SparseSearch(batch, spec, *rows, resident=resident, progress=progress).nearest(
            k, others_only=True
        )
    with dense_search_operands({"x": x}, metric, kwargs, packed, k) as (batch, spec, left, right, resident):
        vectors = right.kept(batch.device)
        if not is_exact and (
            found := ApproximateGraph(batch, spec, left, vectors, k, progress).run(packed, resident=resident)
        ):
            return found
        own_rows = np.arange(left.count)
        return nearest(batch, spec, left, vectors, k, resident=resident, progress=progress, own_rows=own_rows)
