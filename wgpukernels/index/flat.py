"""`FlatIndex`."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..inputs.ids import id_array
from ..inputs.rows import check_range
from ..inputs.scalars import positive_int
from ..inputs.wide import may_round
from ..metrics.resolution import index_metric
from ..metrics.spec import MetricSpec
from ..neighbors.results import Neighbors
from ..runtime.device import Device, current_device
from ..runtime.host import Array
from .base import Index
from .codecs.base import Codecs
from .codecs.table import codecs_for
from .contents import Contents
from .files.saved_rows import loaded, rows_state, saved_codecs, saved_shift
from .files.snapshots import Saved, Snapshot, State
from .ids.filters import Filters
from .ids.table import IdTable
from .search.awaiting import search_async
from .storage.stored import StoredRows
from .storage.vectors import no_vectors
from .tracebacks import frees_on_async_error, frees_on_error


def _no_rows(device: Device | None, dim: int, metric: MetricSpec, codecs: Codecs) -> StoredRows:
    return no_vectors(device, dim, metric, codecs, lambda encoding: encoding.row_words(dim))


def _on_host(
    dim: int, metric: MetricSpec, codecs: Codecs, vectors: Array, ids: Array, saved: Saved | None
) -> Contents:
    """Check encoded rows, and keep them until the device needs them."""
    rows = loaded(_no_rows(None, dim, metric, codecs), vectors, saved)
    peaks = rows.codec.peaks(vectors, dim)
    if (bad := np.flatnonzero(~np.isfinite(peaks))).size:
        raise ValueError(f"row {bad[0]} of vectors holds NaN or inf")
    check_range("vectors", peaks)
    next_id, shift = (saved.setting("next_id", int), saved_shift(saved, dim, metric)) if saved else (0, None)
    table = IdTable(next_id=max(next_id, 0)).extended(id_array("ids", ids), replacing=False)
    return Contents(rows, table, shift, metric)


class FlatIndex(Index[Contents]):
    """An index that keeps its rows on the GPU, and finds the nearest by reading them all.

    Parameters
    ----------
    dim : int
        The values in a row, or its bits.
    metric : str
        "euclidean", "cosine" or "dot", or for bits "hamming" or "jaccard".
    storage : str, optional
        By default the index chooses: float32, or float64 once it is given rows that float32 would blur.
        "float64", "float32" and "float16" round to that type; "int8", "int4" and "int1" give estimates.
    refine : str, optional
        "float16" or "float32" keeps such a copy off the device, from which candidates are scored again.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> index = wk.FlatIndex(1)
    >>> index.add([[1_712_345_678], [1_712_345_679]])
    array([0, 1])
    >>> index.search([1_712_345_680], 1).distances
    array([1.], dtype=float32)
    """

    _KIND, _VERSION = "flat", 1

    def __init__(
        self,
        dim: int,
        metric: str = "euclidean",
        *,
        storage: DTypeLike | None = None,
        refine: DTypeLike | None = None,
    ) -> None:
        device, dim, spec = current_device(), positive_int("dim", dim), index_metric(metric)
        rows = _no_rows(device, dim, spec, codecs_for(spec, storage, refine))
        super().__init__(Contents(rows, IdTable(), None, spec).recovered())

    @classmethod
    def _of(cls, metric: MetricSpec, codecs: Codecs, vectors: Array, ids: Array) -> Self:
        """Give an index of another library's rows."""
        index = cls.__new__(cls)
        encoded = codecs.stored.encode(vectors)
        Index.__init__(index, _on_host(vectors.shape[1], metric, codecs, encoded, ids, None))
        return index

    @property
    def nbytes(self) -> int:
        """The device memory of the vectors and ids, with removed rows and room to grow."""
        return self._contents.rows.nbytes

    def __repr__(self) -> str:
        return (
            f"FlatIndex({len(self):,} rows, dim={self.dim}, metric={self.metric!r}, {self._storage_options})"
        )

    @frees_on_error
    def search(
        self,
        q: ArrayLike,
        k: int,
        *,
        allow: Filters = None,
        exclude: Filters = None,
        oversample: float | None = None,
        progress: bool | None = None,
    ) -> Neighbors:
        """Find the `k` rows that are nearest to each query, by reading them all.

        Parameters
        ----------
        q : array_like, (dim,) or (n, dim)
        k : int
            The number of neighbours. If there are fewer rows, the other places hold inf and the id -1.
        allow, exclude : ids, Filter or list, optional
            The ids that may be returned, and those that must not be. A list has an entry for each query.
        oversample : float, optional
            For an index with `refine`, the candidates to score again, as a multiple of `k`. By default each
            query gets as many as it needs.
        progress : bool, optional
            Whether to show a progress bar. By default long work shows one on a terminal.

        Returns
        -------
        Neighbors
            `distances` and `ids`, each (k,) or (n, k), nearest first, and on the device if `q` is.

        Examples
        --------
        >>> import wgpukernels as wk
        >>> index = wk.FlatIndex(2)
        >>> ids = index.add([[0, 0], [3, 4], [9, 9]])
        >>> distances, ids = index.search([3, 4], 2)
        >>> distances.tolist(), ids.tolist()
        ([0.0, 5.0], [1, 0])
        """
        return self._working_searcher().search(q, k, 0, allow, exclude, oversample, progress)

    @frees_on_async_error
    async def search_async(
        self,
        q: ArrayLike,
        k: int,
        *,
        allow: Filters = None,
        exclude: Filters = None,
        oversample: float | None = None,
        progress: bool | None = None,
    ) -> Neighbors:
        """Do what `search` does, without blocking the event loop. Many tasks' searches run as one batch.

        Parameters
        ----------
        q, k, allow, exclude, oversample
            As in `search`.
        progress : bool, optional
            Whether to show a progress bar. By default there is none.

        Returns
        -------
        Neighbors

        Examples
        --------
        >>> import asyncio
        >>> import wgpukernels as wk
        >>> index = wk.FlatIndex(2)
        >>> ids = index.add([[0, 0], [3, 4], [9, 9]])
        >>> asyncio.run(index.search_async([3, 4], 2)).ids.tolist()
        [1, 0]
        """
        return await search_async(self, q, k, 0, allow, exclude, oversample, progress)

    def _search_unrounded(self, q: Array, k: int) -> Neighbors:
        """Search without ever rounding wide queries to float32, as the scikit-learn estimators need."""
        searcher = self._working_searcher()
        searcher = searcher.unrounded if searcher.contents.may_widen and may_round(q) else searcher
        return searcher.search(q, k, 0, None, None, None, None)

    def _state(self) -> State:
        contents = self._contents
        table = contents.table
        settings, arrays = rows_state(contents.rows, np.flatnonzero(table.live), contents.shift)
        settings |= {"dim": self.dim, "metric": self.metric, "next_id": table.next_id}
        return State(settings, {**arrays, "ids": table.live_ids})

    def __setstate__(self, state: Snapshot) -> None:
        saved = Saved(state)
        dim = positive_int("dim", saved.setting("dim", int))
        metric = index_metric(saved.setting("metric", str))
        codecs = saved_codecs(saved, metric)
        empty = _no_rows(None, dim, metric, codecs).codec.empty(dim)
        vectors = saved.array("vectors", empty.dtype, (None, empty.shape[1]))
        ids = saved.array("ids", np.int64, (len(vectors),))
        super().__init__(_on_host(dim, metric, codecs, vectors, ids, saved))
