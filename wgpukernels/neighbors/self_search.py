"""Searching an array for the neighbours of its own rows, with results that stay on the device as lists."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.rows import Rows
from ..inputs.sparse import is_sparse
from ..metrics.spec import MetricSpec
from ..runtime.host import Array
from ..runtime.limits import ceil_div, split
from ..runtime.memory.buffers import Span
from ..runtime.memory.transfer import upload_numbers
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import Batch
from ..selection.keys import key_of
from ..selection.lists import NAN_LAST, Lists, Wanted, select_in_turns
from ..selection.results import NOT_FINITE, UNPROVEN, statuses_of
from ..sparse.rows import SparseRows
from .across import Across, Vertices
from .boundary import dense_boundary, sparse_boundary
from .exact import ExactSearch
from .forest import Forest
from .nearest import most_queries
from .operands import dense_search_operands, sparse_search_operands
from .own_rows import without_own
from .sparse_search import SparseSearch

_LARGEST = float(np.finfo(np.float32).max)


class Found(NamedTuple):
    """A list for each of some rows, from `first_rank` on. It has `counts` entries, and then empty ones."""

    rows: Array
    first_rank: int
    lists: Lists
    counts: Array


# Is handed the lists of some rows. They need not be kept, so any number of neighbours takes bounded memory.
Consumer = Callable[[Found], object]


class SelfSearch:
    """Finds the neighbours whose distances have keys of at most `ceiling`."""

    def __init__(self, batch: Batch, metric: MetricSpec, count: int, ceiling: int, resident: bool) -> None:
        self.batch, self.metric, self.count, self.ceiling = batch, metric, count, ceiling
        self.resident = resident
        self._advance: Callable[[int], object] = lambda _: None

    def nearest(
        self,
        rows: Array,
        k: int,
        consume: Consumer,
        vertices: Vertices | None = None,
        advance: Callable[[int], object] = lambda _: None,
    ) -> None:
        """Find the `k` nearest other rows to those with these ascending numbers.

        With `vertices` it searches across their components, and may give a limit in place of a useless hit.
        `advance` is told of the pairs done.
        """
        self._advance = advance
        wanted = Wanted(k, ceiling=self.ceiling)
        wanted = wanted._replace(nan_key=NAN_LAST) if vertices else wanted

        def take(band: Array, turn: Wanted, first_rank: int) -> Lists:
            lists, counts = self._search(band, turn, vertices)
            consume(Found(band, first_rank, lists, counts))
            return lists

        limits = self.batch.device.limits
        most = min(max(limits.chunk_words // (4 * (k + 1)), 1), limits.staging_words)
        for part in self._parts:
            for band in split(range(*np.searchsorted(rows, [part.start, part.stop])), most):
                select_in_turns(self.batch, wanted, partial(take, rows[band.start : band.stop]))

    @cached_property
    def _parts(self) -> list[range]:
        """Cut the rows into runs that can be staged as queries."""
        raise NotImplementedError

    def _search(self, rows: Array, wanted: Wanted, vertices: Vertices | None) -> tuple[Lists, Array]:
        """Give the lists of some rows of one part, and their counts."""
        raise NotImplementedError


class DenseSelfSearch(SelfSearch):
    def __init__(self, batch: Batch, metric: MetricSpec, rows: Rows, ceiling: int, resident: bool) -> None:
        super().__init__(batch, metric, rows.count, ceiling, resident)
        self._given = rows

    @cached_property
    def _rows(self) -> Rows:
        """They are uploaded on first use, so that a caller can first refuse too many."""
        return self._given.kept(self.batch.device)

    @cached_property
    def _forest(self) -> Forest:
        return Forest(self.batch.device, self.batch.tuning, self.metric, self._rows)

    @cached_property
    def _parts(self) -> list[range]:
        most = most_queries(self.batch, ExactSearch(self.batch, self.metric, self._rows), self._rows)
        return self._rows.partition(self.batch.device.limits).parts(most)

    def _search(self, rows: Array, wanted: Wanted, vertices: Vertices | None) -> tuple[Lists, Array]:
        batch, first = self.batch, int(rows[0])
        lists, counts = Lists.empty(batch, len(rows), wanted.k), np.empty(len(rows), np.uint32)

        def receive(found: Lists, chosen: Array | None) -> Array:
            assert chosen is not None
            places = None if len(chosen) == len(rows) else np.searchsorted(rows, chosen + first)
            found = found if vertices else without_own(batch, found, chosen + first, wanted.k)
            place_lists(batch, found, lists, places=places)
            statuses = statuses_of(batch, found, wanted.k)
            counts[slice(None) if places is None else places] = statuses % UNPROVEN
            return statuses

        self._forest.demand = self.count
        across = Across(vertices, first) if vertices else None
        search = ExactSearch(batch, self.metric, self._rows, self._advance, self._forest, across)
        queries = self._rows.stage(batch, range(first, int(rows[-1]) + 1))
        with_own = wanted if vertices else wanted._replace(k=wanted.k + 1)
        search.nearest(queries, with_own, receive, rows - first, expects_copies=True)
        return lists, counts


class SparseSelfSearch(SelfSearch):
    def __init__(
        self, batch: Batch, metric: MetricSpec, rows: SparseRows, ceiling: int, resident: bool
    ) -> None:
        super().__init__(batch, metric, rows.count, ceiling, resident)
        self._rows = rows

    @cached_property
    def _parts(self) -> list[range]:
        return self._rows.parts(self.batch, self.count)

    def _search(self, rows: Array, wanted: Wanted, vertices: Vertices | None) -> tuple[Lists, Array]:
        batch, every = self.batch, range(len(rows))
        search = SparseSearch(
            batch, self.metric, self._rows.only(rows), self._rows, resident=False, progress=False
        )
        search.advance = self._advance
        if vertices:
            picks = Span(upload_numbers(batch, rows), 0, len(rows))
            found = search.lists(every, every, wanted, Across(vertices), picks)
        else:
            found = search.lists(every, every, wanted._replace(k=wanted.k + 1))
            found = without_own(batch, found, rows, wanted.k)
        place_lists(batch, found, lists := Lists.empty(batch, len(rows), wanted.k))
        if (statuses := statuses_of(batch, found, wanted.k)).max() >= NOT_FINITE:
            search.refuse_non_finite()
        return lists, statuses


@contextmanager
def self_search(
    x: ArrayLike, metric: object, options: dict[str, Any], packed: bool | int, radius: float | None = None
) -> Iterator[SelfSearch]:
    """Check a call's arguments, and yield a search within `radius`, or else of all finite distances."""
    if is_sparse(x):
        batch, spec, (rows, _), resident = sparse_search_operands({"x": x}, metric, options, packed)
        rows.matrix.refuse_non_finite()
        reach = _LARGEST
        if radius is not None:
            spec, (_, reach, _) = sparse_boundary(spec, radius, rows.matrix)
        yield SparseSelfSearch(batch, spec, rows, key_of(reach), resident)
        return
    with dense_search_operands({"x": x}, metric, options, packed) as (batch, spec, _, dense, resident):
        reach = _LARGEST
        if radius is not None:
            spec, (_, reach, _) = dense_boundary(spec, radius, dense.dim)
        yield DenseSelfSearch(batch, spec, dense, key_of(reach), resident)


def place_lists(
    batch: Batch, source: Lists, output: Lists, *, first_rank: int = 0, places: Array | None = None
) -> None:
    """Fill the lists of `output`, or those at `places`, with the entries of `source` from `first_rank` on."""
    threads = batch.tuning.elementwise_threads
    placed = {} if places is None else {"places": upload_numbers(batch, places)}
    batch.launch(
        kernel("neighbors/place_lists", placed=bool(placed), threads=threads),
        {"source": source.buffer, "output": output.buffer, **placed},
        groups=ceil_div(source.lists * output.length, threads),
        params={
            "lists": source.lists,
            "length": source.length,
            "first_rank": first_rank,
            "ranks": output.length,
        },
    )
