"""Exact search of sparse rows. Every pair is scored, a block at a time."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..metrics.spec import MetricSpec
from ..runtime.array import copy_on_device
from ..runtime.host import Array
from ..runtime.limits import ceil_div
from ..runtime.memory.buffers import Span
from ..runtime.memory.transfer import download
from ..runtime.progress import progress_bar
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import VALUE_TERMS, Batch
from ..selection.keys import key_of
from ..selection.lists import Lists, Wanted, concatenate, merge, rank_turns, select, select_in_turns
from ..selection.results import NOT_FINITE, ResultBuffer, Results, most_lists
from ..sparse.pairs import BAND_QUERIES, SparsePairs
from ..sparse.rows import SparseRows
from ..tiles.layout import Placement
from . import nearest, radius_hits
from .across import Across
from .boundary import Boundary
from .nearest import receive_in_place
from .own_rows import without_own
from .radius import even_bands
from .results import Neighbors

_COUNTED_LOADS = 32


class SparseSearch:
    def __init__(
        self,
        batch: Batch,
        metric: MetricSpec,
        queries: SparseRows,
        vectors: SparseRows,
        *,
        resident: bool,
        progress: bool | None,
    ) -> None:
        self._pairs = pairs = SparsePairs(batch, metric, queries, vectors, search=True)
        self._batch, self._queries, self._vectors, self._resident = batch, queries, vectors, resident
        self._bar = partial(progress_bar, progress, "pairs", brief=pairs.is_brief)
        self.advance: Callable[[int], object] = lambda _: None
        if not self._vectors.count:
            self._queries.matrix.refuse_non_finite()

    def nearest(self, k: int, *, others_only: bool = False) -> Neighbors:
        """With `others_only`, the queries are the vectors, and none finds itself."""
        batch, limits, shape = self._batch, self._batch.device.limits, self._queries.matrix.shape
        results = Results(batch, (*shape[:-1], k), resident=self._resident, advice=nearest.SIZE_ADVICE)

        def take(part: range, turn: Wanted, first_rank: int) -> Lists:
            lists = self.lists(part, range(len(part)), turn._replace(k=turn.k + others_only))
            if others_only:
                lists = without_own(batch, lists, np.arange(part.start, part.stop), turn.k)
            buffer = ResultBuffer.empty(batch, len(part) * turn.k, len(part))
            first = part.start * k + first_rank
            if receive_in_place(batch, results, buffer, first, turn.k, None, lists, None).max() >= NOT_FINITE:
                self.refuse_non_finite()
            return lists

        with self._bar(
            self._queries.count * self._vectors.count * len(rank_turns(limits, k))
        ) as self.advance:
            for part in self._queries.parts(batch, most_lists(limits, k)):
                select_in_turns(batch, Wanted(k), partial(take, part))
        return Neighbors(results.values, results.ids)

    def within(self, boundary: Boundary) -> radius_hits.Hits:
        """One sweep counts the hits, and a second selects that many."""
        batch, limits = self._batch, self._batch.device.limits
        parts, offsets = (
            self._queries.parts(batch, most_lists(limits, 1)),
            np.zeros(self._queries.count + 1, np.int64),
        )

        def take(part: range, band: range, turn: Wanted, first_rank: int) -> Lists:
            starts, lists = offsets[part[band.start] :][: len(band) + 1], self.lists(part, band, turn)
            counts = np.clip(np.diff(starts) - first_rank, 0, turn.k)
            buffer = ResultBuffer.empty(batch, int(counts.sum()), len(band))
            buffer.fill(batch, lists, turn.k, places=np.cumsum(counts) - counts, padded=False)
            results.receive(buffer, int(starts[0]) + first_rank)
            return lists

        with self._bar(2 * self._queries.count * self._vectors.count) as self.advance:
            for part in parts:
                offsets[part.start + 1 : part.stop + 1] = self._counts(part, boundary.reach)
            np.cumsum(offsets, out=offsets)
            results = Results(
                batch, (int(offsets[-1]),), resident=self._resident, advice=radius_hits.SIZE_ADVICE
            )
            for part in parts:
                counts = np.diff(offsets[part.start : part.stop + 1])
                for band in even_bands(limits, counts):
                    wanted = boundary.wanted(int(counts[band].max()))
                    select_in_turns(batch, wanted, partial(take, part, range(len(part))[band]))
                    self.advance(
                        (1 - len(rank_turns(limits, wanted.k))) * len(counts[band]) * self._vectors.count
                    )
        return (
            copy_on_device(batch.device, offsets) if self._resident else offsets,
            results.values,
            results.ids,
        )

    def count(self, radius: float) -> int:
        """Count the hits of all the queries."""
        parts = self._queries.parts(self._batch, most_lists(self._batch.device.limits, 1))
        return sum(int(self._counts(part, radius).sum(dtype=np.int64)) for part in parts)

    def refuse_non_finite(self) -> None:
        self._queries.matrix.refuse_non_finite()
        self._vectors.matrix.refuse_non_finite()
        raise ValueError("a distance is NaN, which a search cannot rank")

    def _vector_parts(self, queries: int) -> list[range]:
        return self._vectors.parts(self._batch, self._most_scores // min(queries, BAND_QUERIES))

    @property
    def _most_scores(self) -> int:
        return self._batch.device.limits.chunk_words // 2

    def _scores(self, part: range, band: range, columns: range) -> Iterator[tuple[range, Span]]:
        """Score `band`, which is counted from the start of the queries' `part`, some queries at a time."""
        batch = self._batch
        queries, rows = self._queries.stage(batch, part), self._vectors.stage(batch, columns)
        for bands in self._pairs.bands(queries, band, len(columns), self._most_scores):
            scores = batch.scratch(len(bands.queries) * len(columns))
            placement = Placement.whole(len(bands.queries), len(columns))
            self._pairs.write(queries, bands, rows, scores.buffer, placement)
            yield bands.queries, scores
            batch.submit()
            self.advance(scores.words)

    def lists(
        self,
        part: range,
        band: range,
        wanted: Wanted,
        across: Across | None = None,
        picks: Span | None = None,
    ) -> Lists:
        """Give the best entries for `band`. A search `across` components needs the part's rows as `picks`."""
        batch, best = self._batch, None
        for columns in self._vector_parts(len(band)):
            lists, row_tags = [], across and across.row_tags(columns)
            for some, scores in self._scores(part, band, columns):
                if across and row_tags and picks:
                    tags = across.with_queries(Span(picks.buffer, some.start, len(some)), row_tags)
                    across.apply(scores, len(some), tags, columns.start)
                lists.append(select(batch, scores, len(some), wanted, columns.start))
            best = merge(batch, best, concatenate(batch, lists), wanted.k)
        return best or Lists.empty(batch, len(band), 0)

    def _counts(self, part: range, radius: float) -> Array:
        batch, threads = self._batch, self._batch.tuning.elementwise_threads
        batch.clear(counts := batch.scratch(1 + len(part)))
        for columns in self._vector_parts(len(part)):
            query_groups = ceil_div(len(columns), threads * _COUNTED_LOADS)
            for some, scores in self._scores(part, range(len(part)), columns):
                batch.launch(
                    kernel("sparse/count_within", threads=threads, loads=_COUNTED_LOADS),
                    {"scores": scores.buffer, "counts": counts.buffer},
                    groups=len(some) * query_groups,
                    group_terms=threads * _COUNTED_LOADS * VALUE_TERMS,
                    params={
                        "rows": len(columns),
                        "query_groups": query_groups,
                        "first_query": some.start,
                        "radius_key": key_of(radius),
                    },
                )
        if (words := download(batch, counts))[0]:
            self.refuse_non_finite()
        return words[1:]
