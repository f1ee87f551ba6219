"""Every row within a radius: count them, then search for that many."""

from collections.abc import Iterator

import numpy as np

from ..inputs.arguments import AnyArray
from ..inputs.rows import Chunk, Rows, refuse_non_finite
from ..metrics.table import Metric
from ..runtime.array import DeviceArray
from ..runtime.host import Array
from ..runtime.launcher import Batch
from ..runtime.limits import Limits, split
from ..runtime.storage import Storage
from ..runtime.transfer import download
from ..selection.keys import key_of
from ..selection.lists import Lists, Wanted, floor_after, longest_list
from ..selection.results import DOUBTFUL, Parcel, Results, most_lists
from .exact import ExactSearch
from .nearest import query_parts, search_progress

_SIZE_ADVICE = "use a smaller radius, or search slices of the queries"


def within(
    batch: Batch,
    metric: Metric,
    p: float,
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
    with search_progress(batch, progress, 2 * queries.count * vectors.count, vectors.dim) as advance:
        search = ExactSearch(batch, metric, p, vectors, advance)
        parts = query_parts(batch, queries, most_lists(limits, 1))
        bounds = [search.count(queries.stage(batch, part), radius) for part in parts]
        room = sum(int(counts.sum(dtype=np.int64)) for counts in bounds)
        results, total = Results(batch, (room,), resident=resident, advice=_SIZE_ADVICE), 0
        for part, counts in zip(parts, bounds, strict=True):
            for band in _bands(limits, counts):
                rows, floor = part[band], (0, 0)
                turns = split(range(counts[band].max()), longest_list(limits))
                for ranks in turns:
                    wanted = Wanted(len(ranks), floor, key_of(radius))
                    found, lists = _collect(batch, search, queries.stage(batch, rows), wanted, results, total)
                    offsets[rows.start + 1 : rows.stop + 1] += found
                    total += int(found.sum())
                    if ranks is not turns[-1]:
                        floor = floor_after(batch, lists)
                advance((1 - len(turns)) * len(rows) * vectors.count)
    np.cumsum(offsets, out=offsets)
    starts = (
        DeviceArray(Storage.of(batch.device, offsets), 0, offsets.shape, np.int64) if resident else offsets
    )
    return starts, results.values[:total], results.ids[:total]


def _bands(limits: Limits, counts: Array) -> Iterator[slice]:
    """Cut the queries into runs whose lists, each as long as the longest, fit one parcel."""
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
        parcel = Parcel.empty(batch, 0, lists.lists)
        parcel.fill(batch, lists, wanted.k)
        statuses = download(batch, parcel.statuses(lists.lists))
        numbers = np.arange(queries.rows) if chosen is None else chosen
        found[numbers] = statuses % DOUBTFUL
        passes.append((lists, numbers, statuses < DOUBTFUL))
        return statuses

    last = search.nearest(queries, wanted, measure)
    parcel, starts = Parcel.empty(batch, int(found.sum()), queries.rows), np.cumsum(found) - found
    for lists, numbers, settled in passes:
        parcel.fill(batch, lists, wanted.k, places=np.where(settled, starts[numbers], -1), padded=False)
    results.receive(parcel, first)
    return found, last
