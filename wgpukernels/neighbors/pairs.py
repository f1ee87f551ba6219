"""The near pairs of one array's rows: `pairs_within`.

The rows are cut into bands, and each band searches only itself and the rows after it. Within a band, a
prefilter also skips the rows before its queries. So little more than half of the pairs are computed.
"""

import math
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.rows import Rows
from ..inputs.sparse import is_sparse
from ..metrics.custom import Metric
from ..metrics.spec import MetricSpec
from ..runtime.array import copy_on_device
from ..runtime.errors import ResultTooLargeError
from ..runtime.host import (
    Array,
    copy_in_parallel,
    empty_on_host,
    exceeds_host_memory,
    in_background,
    in_parallel,
)
from ..runtime.limits import ceil_div, format_bytes, runs_within, split
from ..runtime.progress import progress_bar
from ..runtime.submit.launcher import VALUE_TERMS, Batch
from ..sparse.rows import SparseRows
from .boundary import dense_boundary, read_radius, sparse_boundary
from .forest import Forest
from .operands import dense_search_operands, sparse_search_operands
from .radius import counted_hits, pruned_goal, within
from .radius_hits import Hits, Piece
from .results import Pairs
from .sparse_search import SparseSearch

_ADVICE = "use a smaller radius, remove exact copies first with np.unique, or use knn_graph"
_PAIR_BYTES = 20
_SAMPLED_ROWS = 64
# If a sample suggests more pairs than this share of memory holds, they are counted before any is stored.
_UNCOUNTED_SHARE = 1 / 16
# The number of bands is the square root of a call's work, counted in units of this many blocks.
_BAND_BLOCKS = 32
# The most hits that a band should have, and those that are put in order at a time.
_BAND_HITS, _ORDERED_HITS = 1 << 25, 1 << 15


def pairs_within(
    x: ArrayLike,
    radius: float,
    metric: str | Metric = "euclidean",
    *,
    packed: bool | int = False,
    progress: bool | None = None,
    **kwargs: Any,
) -> Pairs:
    """Find every pair of rows of `x` that are at most `radius` apart, such as near-duplicates.

    Parameters
    ----------
    x : array_like or sparse matrix, (n, d)
    radius : float
        As in `radius_search`, it includes its boundary.
    metric, packed, **kwargs
        As in `cdist`.
    progress : bool, optional
        Whether to show a progress bar. By default long work shows one on a terminal.

    Returns
    -------
    Pairs
        `i`, `j` and `distances`, with each pair once as `i < j`, sorted by `i` and then `j`. They are on the
        device if `x` is.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> pairs = wk.pairs_within([[0], [9], [0], [1]], 1)
    >>> pairs.i.tolist(), pairs.j.tolist()
    ([0, 0, 2], [2, 3, 3])
    """
    radius = read_radius(radius)
    if is_sparse(x):
        batch, spec, (rows, _), resident = sparse_search_operands({"x": x}, metric, kwargs, packed)
        rows.matrix.refuse_non_finite()
        return _pairs(batch, _SparseJoin(batch, spec, rows, radius), resident, progress)
    with dense_search_operands({"x": x}, metric, kwargs, packed) as (batch, spec, left, right, resident):
        return _pairs(batch, _DenseJoin(batch, spec, left, right, radius), resident, progress)


class _Join(Protocol):
    """Searches by radius for some of an array's rows, among its rows from `first` on."""

    rows: int
    pair_terms: int
    searches_all: bool  # `first` should always be 0, since one set of k-d trees holds all the rows

    def count(self, queries: Array | range, first: int) -> int: ...

    def hits(self, queries: range, first: int) -> Hits: ...


class _DenseJoin:
    def __init__(self, batch: Batch, metric: MetricSpec, left: Rows, right: Rows, radius: float) -> None:
        self._batch, self._metric, self._radius = batch, metric, radius
        self._queries, self._vectors = left, right.kept(batch.device)
        self._counting, self._boundary = dense_boundary(metric, radius, right.dim)
        self.rows, self.pair_terms = right.count, right.dim
        # One set of k-d trees serves all the bands. Its walks skip most pairs anyway.
        self._forest = Forest(batch.device, batch.tuning, self._counting, self._vectors)
        self._forest.demand = left.count
        self.searches_all = bool(left.count and pruned_goal(batch, self._forest, left, self._boundary))

    def count(self, queries: Array | range, first: int) -> int:
        some, rest = self._queries.only(queries), self._vectors.only(range(first, self.rows))
        return counted_hits(self._batch, self._counting, some, rest, self._boundary.reach)

    def hits(self, queries: range, first: int) -> Hits:
        some, rest = self._queries.only(queries), self._vectors.only(range(first, self.rows))
        forest = self._forest if self.searches_all else None
        return within(
            self._batch,
            self._metric,
            some,
            rest,
            self._radius,
            resident=False,
            progress=False,
            forest=forest,
            is_triangular=True,
        )


class _SparseJoin:
    searches_all = False

    def __init__(self, batch: Batch, metric: MetricSpec, rows: SparseRows, radius: float) -> None:
        self._batch, self._rows = batch, rows
        self._metric, self._boundary = sparse_boundary(metric, radius, rows.matrix)
        self.rows = rows.count
        self.pair_terms = VALUE_TERMS * (1 + len(rows.matrix.values) // max(rows.count, 1))

    def _search(self, queries: Array | range, first: int) -> SparseSearch:
        some, rest = self._rows.only(queries), self._rows.only(range(first, self.rows))
        return SparseSearch(self._batch, self._metric, some, rest, resident=False, progress=False)

    def count(self, queries: Array | range, first: int) -> int:
        return self._search(queries, first).count(self._boundary.reach)

    def hits(self, queries: range, first: int) -> Hits:
        return self._search(queries, first).within(self._boundary)


def _pairs(batch: Batch, join: _Join, resident: bool, progress: bool | None) -> Pairs:
    rows, pieces = join.rows, list[Piece]()
    sample = np.arange(0, rows, ceil_div(rows, _SAMPLED_ROWS) or 1)
    hits = join.count(sample, 0) * rows // len(sample) if rows else 0
    # More bands waste fewer pairs, but each has a cost of its own. This many balances the two.
    balanced = math.isqrt(rows**2 * join.pair_terms // (_BAND_BLOCKS * batch.device.limits.block_terms))
    bands = split(range(rows), ceil_div(rows, max(balanced, hits // _BAND_HITS, 1)))
    if exceeds_host_memory(int(hits // 2 * _PAIR_BYTES / _UNCOUNTED_SHARE)):
        _count_first(join, bands)

    def keep(band: range, first: int, found: Hits) -> None:
        pieces.append(_later_hits(band, first, *map(np.asarray, found)))
        _refuse_too_many(sum(len(piece.ids) for piece in pieces))

    # The host puts one band's hits in order while the device searches the next.
    ordering = in_background(lambda: None)
    with progress_bar(progress, "pairs", rows * (rows - 1) // 2, brief=False) as advance:
        for band in bands:
            found = join.hits(band, first := 0 if join.searches_all else band.start)
            ordering.finish()
            ordering = in_background(partial(keep, band, first, found))
            advance(len(band) * (2 * rows - band.start - band.stop - 1) // 2)
    ordering.finish()
    return Pairs(*(copy_on_device(batch.device, each) if resident else each for each in _joined(pieces)))


def _joined(pieces: list[Piece]) -> tuple[Array, Array, Array]:
    """Give the pairs of all the pieces. Each piece is freed once it is copied."""
    end = sum(len(piece.ids) for piece in pieces)
    i, j, distances = (empty_on_host((end,), each, _ADVICE) for each in (np.int64, np.int64, np.float32))
    while pieces:
        piece = pieces.pop()
        places = slice(end - len(piece.ids), end)
        copy_in_parallel(i[places], np.repeat(piece.queries, piece.counts))
        copy_in_parallel(j[places], piece.ids)
        copy_in_parallel(distances[places], piece.distances)
        end = places.start
    return i, j, distances


def _count_first(join: _Join, bands: list[range]) -> None:
    """Refuse a result that cannot fit, as soon as the bands so far show it."""
    total = 0
    for band in bands:
        # Within the band a pair is counted twice, and each row may have met itself.
        total += join.count(band, band.start) - len(band) * (len(band) + 1) // 2
        _refuse_too_many(total)


def _refuse_too_many(pairs: int) -> None:
    if exceeds_host_memory(size := pairs * _PAIR_BYTES):
        raise ResultTooLargeError(
            f"x has at least {pairs:,} pairs within the radius, which need {format_bytes(size)}, more than "
            f"memory holds; {_ADVICE}"
        )


def _later_hits(band: range, first: int, offsets: Array, distances: Array, ids: Array) -> Piece:
    """Keep the hits that come after their query, in the order of their rows. `ids` count from `first`."""
    runs = runs_within(offsets, range(len(band)), _ORDERED_HITS, len(band))
    ordered = {}

    def order(some: slice) -> None:
        for run in runs[some]:
            hits = slice(offsets[run.start], offsets[run.stop])
            owners = np.repeat(np.arange(len(run)), np.diff(offsets[run.start : run.stop + 1]))
            rows = ids[hits] + first
            later = np.flatnonzero(rows > owners + band[run.start])
            later = later[np.argsort(owners[later] << 32 | rows[later])]
            counts = np.bincount(owners[later], minlength=len(run))
            ordered[run] = counts, distances[hits][later], rows[later].astype(np.uint32)

    in_parallel(order, len(runs), ids.nbytes)
    arrays = map(np.concatenate, zip(*(ordered[run] for run in runs), strict=True))
    return Piece(np.arange(band.start, band.stop), *arrays)
