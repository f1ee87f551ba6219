"""Every row within a radius.

One search for `_FIRST_HITS` answers the queries that have fewer. The rest count theirs, and then search
for that many.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..inputs.chunk import Chunk
from ..inputs.rows import Partition, Rows, RowSource
from ..metrics.spec import MetricSpec
from ..runtime.array import copy_on_device
from ..runtime.host import Array
from ..runtime.limits import MIB, Limits, ceil_div
from ..runtime.memory.storage import Storage
from ..runtime.progress import progress_bar
from ..runtime.submit.launcher import Batch
from ..selection.lists import Lists, Wanted, rank_turns, select_in_turns
from ..selection.results import UNPROVEN, ResultBuffer, Results, most_lists, statuses_of
from .boundary import Boundary, dense_boundary
from .exact import ExactSearch, NotFiniteError
from .forest import Forest, Goal
from .nearest import most_queries, query_parts, search_progress
from .plan import USUAL_HITS, prunes
from .pruned_radius import pruned_hits
from .radius_hits import SIZE_ADVICE, Hits, Piece, joined

_SAMPLED_QUERIES = 64
_ROWS_PER_SAMPLED = 16
_FIRST_HITS = 8 * USUAL_HITS  # since counts vary widely
# A first search's hits are gathered on the host. Past about this many, the exact size must be known first.
_MOST_GATHERED = 16 * MIB


def within(
    batch: Batch,
    metric: MetricSpec,
    queries: Rows,
    vectors: RowSource,
    radius: float,
    *,
    resident: bool,
    progress: bool | None,
    forest: Forest | None = None,
    is_triangular: bool = False,
) -> Hits:
    """Find each query's rows within `radius`, which must not have been rounded.

    Raises `NotFiniteError` if the vectors are at fault. `forest` is theirs, if they keep one. If the search
    `is_triangular`, query n may miss the rows before row n.
    """
    metric, boundary = dense_boundary(metric, radius, vectors.dim)
    boundary = boundary._replace(is_triangular=is_triangular)
    if not vectors.count:
        queries.refuse_bad_values()
    try:
        forest = forest or Forest(batch.device, batch.tuning, metric, vectors)
        forest.demand += queries.count
        search: Callable[..., Hits] = _counted
        if vectors.count and queries.count:
            if goal := pruned_goal(batch, forest, queries, boundary):
                return _pruned(batch, forest, goal, queries, vectors, resident=resident, progress=progress)
            if expected := _expected_hits(batch, metric, queries, vectors, boundary.reach):
                search = partial(_searched_first, expected=expected)
        return search(batch, metric, queries, vectors, boundary, resident=resident, progress=progress)
    except NotFiniteError:
        queries.refuse_bad_values()
        raise


def _sample(queries: Rows) -> Rows:
    count = min(queries.count, _SAMPLED_QUERIES)
    return queries.only(np.arange(count) * queries.count // count)


def pruned_goal(batch: Batch, forest: Forest, queries: Rows, boundary: Boundary) -> Goal | None:
    """Give the goal for walks of the forest's trees, or None if a scan would serve these queries sooner."""
    if not prunes(forest.job, queries.count, forest.demand, 1):
        return None
    sample = _sample(queries)
    goal = forest.tried(batch, sample.stage(batch, range(sample.count)), queries.count, radius=boundary.reach)
    return goal and goal._replace(edge=boundary.edge)


def _pruned(
    batch: Batch,
    forest: Forest,
    goal: Goal,
    queries: Rows,
    vectors: RowSource,
    *,
    resident: bool,
    progress: bool | None,
) -> Hits:
    metric = forest.job.metric
    parts = query_parts(batch, ExactSearch(batch, metric, vectors), queries, 1)
    with progress_bar(progress, "walks", 2 * queries.count, brief=False) as advance:
        hits, given_up = pruned_hits(
            batch, forest, goal, queries, parts, vectors.ids, advance, resident=resident
        )
    if not len(given_up):
        return hits
    pieces, boundary = [Piece.of(np.arange(queries.count), hits)], Boundary(goal.edge, goal.radius)
    return _with_crowded(batch, metric, queries, vectors, boundary, pieces, given_up, resident, progress)


def _with_crowded(
    batch: Batch,
    metric: MetricSpec,
    queries: Rows,
    vectors: RowSource,
    boundary: Boundary,
    pieces: list[Piece],
    crowded: Array,
    resident: bool,
    progress: bool | None,
) -> Hits:
    """Join `pieces` with the hits of the queries that they leave out."""
    if len(crowded):
        # Few are left, so they get a bar only if they take long.
        some, progress = queries.only(crowded), None if progress else progress
        hits = _counted(
            batch, metric, some, vectors, boundary, resident=resident and some is queries, progress=progress
        )
        if some is queries:
            return hits
        pieces = [*pieces, Piece.of(crowded, hits)]
    return joined(batch, queries.count, pieces, resident=resident)


class _FirstRows:
    """A `RowSource` of the first of some rows."""

    ids = None

    def __init__(self, rows: RowSource, count: int) -> None:
        self._rows, self.count, self.dim = rows, count, rows.dim

    def partition(self, limits: Limits) -> Partition:
        whole = self._rows.partition(limits)
        return whole._replace(bounds=[min(bound, self.count) for bound in whole.bounds])

    def stage(self, batch: Batch, rows: range) -> Chunk:
        return self._rows.stage(batch, rows)


def _expected_hits(batch: Batch, metric: MetricSpec, queries: Rows, vectors: RowSource, radius: float) -> int:
    """Judge by a sample how many hits a query has, or give 0 if a first search would not pay.

    A wrong guess costs only time.
    """
    if queries.count <= _SAMPLED_QUERIES:
        return USUAL_HITS
    if vectors.dim < batch.tuning.uncounted_dim:
        return 0
    sample, rows = _sample(queries), _FirstRows(vectors, ceil_div(vectors.count, _ROWS_PER_SAMPLED))
    mean = counted_hits(batch, metric, sample, rows, radius) / sample.count * vectors.count / rows.count
    return int(mean) + 1 if mean <= USUAL_HITS and mean * queries.count <= _MOST_GATHERED else 0


def counted_hits(batch: Batch, metric: MetricSpec, queries: Rows, vectors: RowSource, radius: float) -> int:
    """Give at least the number of hits of all the queries, and not many more."""
    search = ExactSearch(batch, metric, vectors)
    counts = (
        search.count(queries.stage(batch, part), radius, coarse=False)
        for part in query_parts(batch, search, queries, 1)
    )
    return sum(int(each.sum(dtype=np.int64)) for each in counts)


def _searched_first(
    batch: Batch,
    metric: MetricSpec,
    queries: Rows,
    vectors: RowSource,
    boundary: Boundary,
    *,
    resident: bool,
    progress: bool | None,
    expected: int,
) -> Hits:
    pieces, is_crowded = [], np.zeros(queries.count, bool)
    with search_progress(batch, progress, queries.count * vectors.count, vectors.dim) as advance:
        search = ExactSearch(batch, metric, vectors, advance)
        # Lists are seldom full, so they need not fit one download.
        most = min(batch.device.limits.chunk_words // (4 * _FIRST_HITS), most_queries(batch, search, queries))
        for part in queries.partition(batch.device.limits).parts(most):
            wanted = boundary.wanted(_FIRST_HITS, part.start)
            passes = _Passes(batch, search, queries.stage(batch, part), wanted, expected)
            is_crowded[part.start : part.stop] = full = passes.counts == _FIRST_HITS
            passes.counts[full] = 0
            is_all = len(part) == queries.count and not full.any()
            buffer = passes.gathered(vectors.ids)
            results = Results(batch, (buffer.hits,), resident=resident and is_all, advice=SIZE_ADVICE)
            results.receive(buffer, 0)
            offsets = np.concatenate([[0], np.cumsum(passes.counts)])
            if is_all:
                return (
                    copy_on_device(batch.device, offsets) if resident else offsets,
                    results.values,
                    results.ids,
                )
            pieces.append(Piece.of(np.arange(part.start, part.stop), (offsets, results.values, results.ids)))
    crowded = np.flatnonzero(is_crowded)
    return _with_crowded(batch, metric, queries, vectors, boundary, pieces, crowded, resident, progress)


def _counted(
    batch: Batch,
    metric: MetricSpec,
    queries: Rows,
    vectors: RowSource,
    boundary: Boundary,
    *,
    resident: bool,
    progress: bool | None,
) -> Hits:
    limits = batch.device.limits
    offsets = np.zeros(queries.count + 1, np.int64)
    total = 0

    def take(rows: range, turn: Wanted, _: int) -> Lists:
        nonlocal total
        passes = _Passes(batch, search, queries.stage(batch, rows), turn)
        results.receive(passes.gathered(vectors.ids), total)
        offsets[rows.start + 1 : rows.stop + 1] += passes.counts
        total += int(passes.counts.sum())
        return passes.last

    with search_progress(batch, progress, 2 * queries.count * vectors.count, vectors.dim) as advance:
        search = ExactSearch(batch, metric, vectors, advance)
        parts = query_parts(batch, search, queries, 1)
        coarse = _is_coarse(metric, queries, boundary.reach)
        bounds = [search.count(queries.stage(batch, part), boundary.reach, coarse=coarse) for part in parts]
        room = sum(int(counts.sum(dtype=np.int64)) for counts in bounds)
        results = Results(batch, (room,), resident=resident, advice=SIZE_ADVICE)
        for part, counts in zip(parts, bounds, strict=True):
            for band in even_bands(limits, counts):
                rows, k = part[band], int(counts[band].max())
                select_in_turns(batch, boundary.wanted(k, rows.start), partial(take, rows))
                # The bar's total allows one turn for each band.
                advance((1 - len(rank_turns(limits, k))) * len(rows) * vectors.count)
    assert total <= room, "a count fell short of its hits"
    np.cumsum(offsets, out=offsets)
    starts = copy_on_device(batch.device, offsets) if resident else offsets
    return starts, results.values[:total], results.ids[:total]


def _is_coarse(metric: MetricSpec, queries: Rows, radius: float) -> bool:
    """Judge whether rounding wide rows widens the radius little. Hits are about as large as their queries."""
    if not (metric.is_wide and metric.norm and queries.count) or queries.resident:
        return False
    sample = np.abs(queries.sample(_SAMPLED_QUERIES), dtype=np.float64)
    with np.errstate(all="ignore"):
        rounding = 2.0**-23 * sample.max() * queries.dim ** (1 / metric.norm.order)
    # A count grows as the radius to the power of the data's dimension.
    return bool(rounding * 4 * queries.dim <= max(radius, 0) ** (0.5 if metric.norm.squared else 1))


def even_bands(limits: Limits, counts: Array) -> Iterator[slice]:
    """Cut the queries into runs whose lists, each as long as the longest, fit one `ResultBuffer`."""
    start = 0
    while start < len(counts):
        longest = np.maximum.accumulate(counts[start : start + most_lists(limits, int(counts[start]))])
        words = (3 * longest.astype(np.int64) + 1) * np.arange(1, len(longest) + 1)
        stop = start + max(int(np.searchsorted(words, limits.staging_words, side="right")), 1)
        yield slice(start, stop)
        start = stop


class _Passes:
    """Searches for some queries, and `counts` their hits, which stay in the lists of the passes."""

    def __init__(
        self, batch: Batch, search: ExactSearch, queries: Chunk, wanted: Wanted, expected: int | None = None
    ) -> None:
        self._batch, self._k = batch, wanted.k
        self._passes: list[tuple[Lists, Array, Array]] = []
        self.counts = np.zeros(queries.rows, np.int64)
        self.last = search.nearest(queries, wanted, self._measure, expected=expected)

    def _measure(self, lists: Lists, chosen: Array | None) -> Array:
        statuses = statuses_of(self._batch, lists, self._k)
        numbers = np.arange(len(self.counts)) if chosen is None else chosen
        self.counts[numbers] = statuses % UNPROVEN
        self._passes.append((lists, numbers, statuses < UNPROVEN))
        return statuses

    def gathered(self, ids: Storage | None) -> ResultBuffer:
        """Give the hits with no gaps, but for those of queries whose count has been set to 0."""
        counts = self.counts
        buffer, starts = (
            ResultBuffer.empty(self._batch, int(counts.sum()), len(counts)),
            np.cumsum(counts) - counts,
        )
        for lists, numbers, proven in self._passes:
            places = np.where(proven & (counts[numbers] > 0), starts[numbers], -1)
            buffer.fill(self._batch, lists, self._k, places=places, padded=False, ids=ids)
        return buffer
