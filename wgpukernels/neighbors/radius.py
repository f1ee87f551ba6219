"""Every row within a radius: count them, then search for that many."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..inputs.arrays import AnyArray, refuse_non_finite
from ..inputs.chunk import Chunk
from ..inputs.rows import Rows
from ..metrics.spec import MetricSpec
from ..runtime.array import copy_on_device
from ..runtime.host import Array
from ..runtime.launcher import Batch
from ..runtime.limits import Limits
from ..runtime.transfer import download
from ..selection.keys import key_of
from ..selection.lists import Lists, Wanted, rank_turns, select_in_turns
from ..selection.results import UNPROVEN, ResultBuffer, Results, most_lists
from .exact import ExactSearch
from .nearest import query_parts, search_progress

_SIZE_ADVICE = "use a smaller radius, or search slices of the queries"
_SAMPLED_QUERIES = 64


def within(
    batch: Batch,
    metric: MetricSpec,
    queries: Rows,
    vectors: Rows,
    radius: float,
    *,
    resident: bool,
    progress: bool | None,
) -> tuple[AnyArray, AnyArray, AnyArray]:
    limits = batch.device.limits
    if not vectors.count:
        refuse_non_finite(queries.name, queries.array)
    offsets = np.zeros(queries.count + 1, np.int64)
    total = 0

    def take(rows: range, turn: Wanted, _: int) -> Lists:
        nonlocal total
        found, lists = _collect(batch, search, queries.stage(batch, rows), turn, results, total)
        offsets[rows.start + 1 : rows.stop + 1] += found
        total += int(found.sum())
        return lists

    with search_progress(batch, progress, 2 * queries.count * vectors.count, vectors.dim) as advance:
        search = ExactSearch(batch, metric, vectors, advance)
        parts = query_parts(batch, search, queries, 1)
        coarse = _is_coarse(metric, queries, radius)
        bounds = [search.count(queries.stage(batch, part), radius, coarse=coarse) for part in parts]
        room = sum(int(counts.sum(dtype=np.int64)) for counts in bounds)
        results = Results(batch, (room,), resident=resident, advice=_SIZE_ADVICE)
        for part, counts in zip(parts, bounds, strict=True):
            for band in _bands(limits, counts):
                rows, k = part[band], int(counts[band].max())
                select_in_turns(batch, Wanted(k, ceiling=key_of(radius)), partial(take, rows))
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


def _bands(limits: Limits, counts: Array) -> Iterator[slice]:
    """Cut the queries into runs whose lists, each as long as the longest, fit one `ResultBuffer`."""
    start = 0
    while start < len(counts):
        longest = np.maximum.accumulate(counts[start : start + most_lists(limits, int(counts[start]))])
        words = (3 * longest.astype(np.int64) + 1) * np.arange(1, len(longest) + 1)
        stop = start + max(int(np.searchsorted(words, limits.staging_words, side="right")), 1)
        yield slice(start, stop)
        start = stop


def _collect(
    batch: Batch, search: ExactSearch, queries: Chunk, wanted: Wanted, results: Results, first: int
) -> tuple[Array, Lists]:
    """Write the queries' hits with no gaps, from hit `first` on. Gives their numbers, and the last lists."""
    found = np.zeros(queries.rows, np.int64)
    passes: list[tuple[Lists, Array, Array]] = []

    def measure(lists: Lists, chosen: Array | None) -> Array:
        buffer = ResultBuffer.empty(batch, 0, lists.lists)
        buffer.fill(batch, lists, wanted.k)
        statuses = download(batch, buffer.statuses(lists.lists))
        numbers = np.arange(queries.rows) if chosen is None else chosen
        found[numbers] = statuses % UNPROVEN
        passes.append((lists, numbers, statuses < UNPROVEN))
        return statuses

    last = search.nearest(queries, wanted, measure)
    buffer, starts = ResultBuffer.empty(batch, int(found.sum()), queries.rows), np.cumsum(found) - found
    for lists, numbers, proven in passes:
        buffer.fill(batch, lists, wanted.k, places=np.where(proven, starts[numbers], -1), padded=False)
    results.receive(buffer, first)
    return found, last
