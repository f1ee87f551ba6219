"""The k nearest of any source of rows, as the caller's arrays."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

from ..inputs.rows import Rows, RowSource, refuse_non_finite
from ..metrics.table import Metric
from ..runtime.host import Array
from ..runtime.launcher import Batch
from ..runtime.limits import Limits, round_up, split
from ..runtime.progress import progress_bar
from ..runtime.storage import Storage
from ..selection.lists import Lists, Wanted, floor_after, longest_list
from ..selection.results import Parcel, Results, most_lists
from .exact import ExactSearch, NotFiniteError
from .results import Neighbors

SIZE_ADVICE = "search slices of the queries"


def is_brief(limits: Limits, pairs: int, dim: int) -> bool:
    return pairs * dim <= limits.submission_terms // 16


def search_progress(
    batch: Batch, progress: bool | None, pairs: int, dim: int
) -> AbstractContextManager[Callable[[int], object]]:
    return progress_bar(progress, "pairs", pairs, brief=is_brief(batch.device.limits, pairs, dim))


def query_parts(batch: Batch, queries: Rows, most: int) -> list[range]:
    limits = batch.device.limits
    return queries.parts(limits, min(most, limits.chunk_words // 2 // round_up(queries.dim, 4)))


def deliver_in_place(
    batch: Batch,
    results: Results,
    parcel: Parcel,
    first: int,
    k: int,
    ids: Storage | None,
    lists: Lists,
    chosen: Array | None,
) -> Array:
    """A `Deliver` that sends `k` hits for each query through `parcel` to `results`, from hit `first`."""
    parcel.fill(batch, lists, k, places=None if chosen is None else chosen * k, ids=ids)
    return results.receive(parcel, first, lists.lists)


def nearest(
    batch: Batch,
    metric: Metric,
    p: float,
    queries: Rows,
    vectors: RowSource,
    k: int,
    *,
    resident: bool,
    progress: bool | None,
) -> Neighbors:
    """Raises `NotFiniteError` if the vectors are at fault."""
    limits = batch.device.limits
    results = Results(batch, (*queries.array.shape[:-1], k), resident=resident, advice=SIZE_ADVICE)
    turns = split(range(k), longest_list(limits))
    if not vectors.count:
        refuse_non_finite(queries.name, queries.array)
    with search_progress(batch, progress, queries.count * vectors.count * len(turns), vectors.dim) as advance:
        search = ExactSearch(batch, metric, p, vectors, advance)
        for band in query_parts(batch, queries, most_lists(limits, k)):
            chunk, floor = queries.stage(batch, band), (0, 0)
            for ranks in turns:
                parcel = Parcel.empty(batch, len(band) * len(ranks), len(band))
                first = band.start * k + ranks.start
                deliver = partial(deliver_in_place, batch, results, parcel, first, len(ranks), vectors.ids)
                try:
                    lists = search.nearest(chunk, Wanted(len(ranks), floor), deliver)
                except NotFiniteError:
                    refuse_non_finite(queries.name, queries.array)
                    raise
                if ranks.stop < k and lists.length:
                    floor = floor_after(batch, lists)
    return Neighbors(results.values, results.ids)
