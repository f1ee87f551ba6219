"""The k nearest of any source of rows, as the caller's arrays."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

from ..inputs.chunk import Chunk
from ..inputs.rows import Rows, RowSource
from ..metrics.spec import MetricSpec
from ..runtime.host import Array
from ..runtime.limits import Limits, round_up
from ..runtime.memory.storage import Storage
from ..runtime.progress import progress_bar
from ..runtime.submit.launcher import Batch
from ..selection.lists import Lists, Wanted, rank_turns, select_in_turns
from ..selection.results import ResultBuffer, Results, most_lists
from .exact import ExactSearch, NotFiniteError
from .forest import Forest
from .own_rows import without_own
from .results import Neighbors

SIZE_ADVICE = "search slices of the queries"


def is_brief(limits: Limits, pairs: int, dim: int) -> bool:
    return pairs * dim <= limits.block_terms // 16


def search_progress(
    batch: Batch, progress: bool | None, pairs: int, dim: int
) -> AbstractContextManager[Callable[[int], object]]:
    return progress_bar(progress, "pairs", pairs, brief=is_brief(batch.device.limits, pairs, dim))


def most_queries(batch: Batch, search: ExactSearch, queries: Rows) -> int:
    return min(search.most_queries, batch.device.limits.chunk_words // 2 // round_up(queries.dim, 4))


def query_parts(batch: Batch, search: ExactSearch, queries: Rows, k: int) -> list[range]:
    limits = batch.device.limits
    return queries.partition(limits).parts(min(most_lists(limits, k), most_queries(batch, search, queries)))


def receive_in_place(
    batch: Batch,
    results: Results,
    buffer: ResultBuffer,
    first: int,
    k: int,
    ids: Storage | None,
    lists: Lists,
    chosen: Array | None,
) -> Array:
    """A `Receiver` that sends `k` hits for each query through `buffer` to `results`, from hit `first`."""
    buffer.fill(batch, lists, k, places=None if chosen is None else chosen * k, ids=ids)
    return results.receive(buffer, first, lists.lists)


def nearest(
    batch: Batch,
    metric: MetricSpec,
    queries: Rows,
    vectors: RowSource,
    k: int,
    *,
    resident: bool,
    progress: bool | None,
    forest: Forest | None = None,
    own_rows: Array | None = None,
) -> Neighbors:
    """Raises `NotFiniteError` if the vectors are at fault. `forest` is theirs, if they keep one.

    With `own_rows`, each query is that row of the vectors, and does not find itself.
    """
    limits = batch.device.limits
    results = Results(batch, (*queries.array.shape[:-1], k), resident=resident, advice=SIZE_ADVICE)
    if not vectors.count:
        queries.refuse_bad_values()

    def take(band: range, chunk: Chunk, turn: Wanted, first_rank: int) -> Lists:
        buffer, first = ResultBuffer.empty(batch, len(band) * turn.k, len(band)), band.start * k + first_rank
        receive = partial(receive_in_place, batch, results, buffer, first, turn.k, vectors.ids)
        if own_rows is None:
            return search.nearest(chunk, turn, receive)
        own, others = own_rows[band.start : band.stop], list[Lists]()

        def receive_others(lists: Lists, chosen: Array | None) -> Array:
            others[:] = [without_own(batch, lists, own if chosen is None else own[chosen], turn.k)]
            return receive(others[0], chosen)

        search.nearest(chunk, turn._replace(k=turn.k + 1), receive_others)
        return others[0]

    pairs = queries.count * vectors.count * len(rank_turns(limits, k))
    with search_progress(batch, progress, pairs, vectors.dim) as advance:
        forest = forest or Forest(batch.device, batch.tuning, metric, vectors)
        forest.demand += queries.count
        search = ExactSearch(batch, metric, vectors, advance, forest)
        try:
            for band in query_parts(batch, search, queries, k):
                select_in_turns(batch, Wanted(k), partial(take, band, queries.stage(batch, band)))
        except NotFiniteError:
            queries.refuse_bad_values()
            raise
    return Neighbors(results.values, results.ids)
