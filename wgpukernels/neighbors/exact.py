"""Exact search: screen the rows, rescore the nearest groups, and try again where that leaves doubt."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ..inputs.rows import Chunk, RowSource
from ..metrics.table import Metric, relative_error
from ..runtime.buffers import Span
from ..runtime.host import Array
from ..runtime.launcher import Batch
from ..runtime.limits import split
from ..runtime.transfer import download
from ..selection.keys import LEFT_OUT, key_of
from ..selection.lists import Lists, Wanted, concatenate, merge, most_scores, select, select_entries
from ..selection.results import DOUBTFUL, NOT_FINITE
from ..tiles.layout import Block, Dense, Placement
from ..tiles.streaming import Stream, is_few
from ..tiles.tiling import submission_pairs
from .int8_prefilter import sieve_for
from .metrics import SEARCH_METRICS
from .prefilter import SPARE_GROUPS, Screen, screens_for

# Takes the lists of the queries with these numbers (None is all), submits, and gives their statuses.
Deliver = Callable[[Lists, Array | None], Array]

# With fewer rows for each ranked group, rescoring the groups costs as much as scoring every row.
_ROWS_PER_RANKED = 48
# A sieve takes half the time of the next screen, which the queries that it leaves in doubt pay as well.
_MOST_DOUBT = 1 / 3
_NOT_FINITE = "a value is NaN or inf, or is past float32's range once weighted"


class NotFiniteError(ValueError):
    """A kernel met NaN or inf. The caller knows the arguments, and finds the row."""


class ExactSearch:
    """One call's passes over `vectors`. `advance` is told of the pairs done."""

    def __init__(
        self, batch: Batch, metric: Metric, p: float, vectors: RowSource, advance: Callable[[int], object]
    ) -> None:
        if metric.angular:  # a row with no direction is zero, so at distance 1
            metric = replace(metric, finish=SEARCH_METRICS["cosine"].finish)
        elif metric.divides:  # 0 / 0 comes from two zero rows, which are equal
            metric = replace(metric, finish=f"nan_as_zero({metric.finish})")
        self._batch = batch
        self._limits = batch.device.limits
        self._vectors = vectors
        self._advance = advance
        self._stream = Stream(batch, metric, p, vectors.dim)
        self._uploaded: Chunk | None = None

    def nearest(self, queries: Chunk, wanted: Wanted, deliver: Deliver, chosen: Array | None = None) -> Lists:
        """Deliver lists until no query, or none of those `chosen`, is in doubt. Gives the last ones."""
        for screen in self._screens(queries if chosen is None else None, wanted):
            chunk = queries if chosen is None else queries.pick(self._batch, chosen)
            lists = self.select(chunk, wanted, None if is_few(chunk.rows, chunk.dim) else screen)
            statuses = deliver(lists, chosen)
            if statuses.max() < DOUBTFUL:
                break
            if statuses.max() >= NOT_FINITE:
                raise NotFiniteError(_NOT_FINITE)
            chosen = (np.arange(queries.rows) if chosen is None else chosen)[statuses >= DOUBTFUL]
            self._advance(-len(chosen) * self._vectors.count)
        return lists

    def _screens(self, queries: Chunk | None, wanted: Wanted) -> Iterator[Screen | None]:
        """Give the screens to try in turn, with `queries` if all of them take part."""
        dim = self._vectors.dim
        if queries and wanted.floor == (0, 0):
            sieve = sieve_for(self._limits, self._stream.metric, queries, self._vectors, wanted.k)
            if sieve and self._settles_most(sieve, queries, wanted):
                yield sieve
        for screen in screens_for(self._stream.metric, dim):
            rows = min(screen.most_rows(self._limits, dim), self._vectors.count)
            if rows >= _ROWS_PER_RANKED * screen.ranked_for(wanted.k) and wanted.floor == (0, 0):
                yield screen
        yield None

    def _settles_most(self, screen: Screen, queries: Chunk, wanted: Wanted) -> bool:
        """Try a tile of the queries: how loose a bound is depends on the data."""
        sample = queries.sample(screen.metric.tile.height)
        self._advance(-sample.rows * self._vectors.count)
        indices = download(self._batch, self.select(sample, wanted, screen).span)[1::2]
        return bool(np.count_nonzero(indices == LEFT_OUT) <= _MOST_DOUBT * sample.rows)

    def _stage(self, part: range) -> Chunk:
        """Rows that go up in one piece stay for the call's later passes."""
        if len(part) < self._vectors.count:
            return self._vectors.stage(self._batch, part)
        self._uploaded = self._uploaded or self._vectors.stage(self._batch, part)
        return self._uploaded

    def _parts(self, queries: int, screen: Screen | None, most_pairs: int) -> list[range]:
        if screen:
            return self._vectors.parts(self._limits, screen.most_rows(self._limits, self._vectors.dim))
        return self._stream.parts(self._vectors, queries, most_pairs)

    def _bands(self, screen: Screen, queries: int, rows: int, most: int) -> list[range]:
        dim, height = self._vectors.dim, screen.metric.tile.height
        by_time = submission_pairs(self._limits, screen.metric, dim) // rows
        most = min(most, by_time, screen.most_packed(self._limits, dim))
        return split(range(queries), most, height if most >= height else 1)

    def _most_scores(self, k: int, length: int) -> int:
        return min(most_scores(self._limits, k, length), self._limits.chunk_words)

    def select(self, queries: Chunk, wanted: Wanted, screen: Screen | None) -> Lists:
        """Make one pass over the rows. Only a screen can leave a list in doubt."""
        prepared, best = self._stream.prepare_queries(queries), None
        for part in self._parts(queries.rows, screen, self._limits.chunk_words // 2):
            if screen and 2 * len(part) >= _ROWS_PER_RANKED * screen.ranked_for(wanted.k):
                bands = self._screened(screen, queries, prepared, part, wanted)
            else:
                bands = self._scored(prepared, part, wanted)
            best = merge(self._batch, best, concatenate(self._batch, list(bands)), wanted.k)
        return best or Lists.empty(self._batch, queries.rows, 0)

    def _scored(self, prepared: Chunk, part: range, wanted: Wanted) -> Iterator[Lists]:
        rows = self._stream.prepare_rows(self._stage(part))
        for band in self._stream.bands(prepared.rows, len(part), self._most_scores(wanted.k, len(part))):
            scores = self._batch.scratch(len(band) * len(part))
            whole = Block(range(len(band)), range(len(part)))
            placement = Placement.of(Dense(len(band), len(part)), whole, range(scores.words), 0)
            self._stream.write("distances", prepared.part(band), rows, scores.buffer, placement)
            self._batch.submit_paced()  # the device starts while the selection is recorded
            yield select(self._batch, scores, len(band), wanted, part.start)
            self._advance(len(band) * len(part))

    def _screened(
        self, screen: Screen, queries: Chunk, prepared: Chunk, part: range, wanted: Wanted
    ) -> Iterator[Lists]:
        batch, chunk = self._batch, self._stage(part)
        packed, rows = screen.pack(batch, chunk, side=1), self._stream.prepare_rows(chunk)
        groups, ranked = screen.groups_in(len(part)), screen.ranked_for(wanted.k)
        candidates = (ranked - 1) * screen.group_rows + 1
        most = min(self._most_scores(ranked, groups) // groups, self._limits.chunk_words // (4 * candidates))
        bands = self._bands(screen, queries.rows, len(part), most)
        minima = batch.scratch(len(bands[0]) * groups).buffer
        params = {
            "ranked": ranked,
            "group_rows": screen.group_rows,
            "across": screen.metric.tile.across,
            "bounded": int(screen.bounded),
            "spare": SPARE_GROUPS,
            "first_index": part.start,
        }
        for band in bands:
            screen.launch(batch, self._stream.p, queries.part(band), packed, len(part), minima)
            nearest = select(batch, Span(minima, 0, len(band) * groups), len(band), Wanted(ranked))
            entries = Lists.empty(batch, len(band), candidates)
            gathered = nearest.buffer, candidates
            self._stream.launch("groups", prepared.part(band), rows, entries.buffer, params, gathered)
            yield select_entries(batch, entries, wanted)
            batch.submit_paced()
            self._advance(len(band) * len(part))

    def count(self, queries: Chunk, radius: float) -> Array:
        """Give at least the number of rows within `radius` of each query, and not many more."""
        screen = screens_for(self._stream.metric, self._vectors.dim)[-1]
        if not is_few(queries.rows, queries.dim):
            words = self._count(queries, self._widened(radius), screen)
            if not words[0]:
                return words[1:]
            self._advance(-queries.rows * self._vectors.count)
        words = self._count(queries, radius, None)
        if words[0]:
            raise NotFiniteError(_NOT_FINITE)
        return words[1:]

    def _widened(self, radius: float) -> float:
        """Allow for the screen and the rescoring both being off by the error bound."""
        stream = self._stream
        error = relative_error(stream.dim) / (min(stream.p, 1) if stream.metric.scaled else 1)
        scale = 1 if stream.metric.angular else max(radius, 0)
        with np.errstate(over="ignore"):
            return float(np.float32(radius + 2 * error * scale))

    def _count(self, queries: Chunk, radius: float, screen: Screen | None) -> Array:
        batch, stream = self._batch, self._stream
        counts = batch.scratch(1 + queries.rows)
        batch.clear(counts)
        queries = queries if screen else stream.prepare_queries(queries)
        for part in self._parts(queries.rows, screen, stream.most_pairs):
            if screen:
                packed = screen.pack(batch, self._stage(part), side=1)
                bands = self._bands(screen, queries.rows, len(part), queries.rows)
            else:
                rows = stream.prepare_rows(self._stage(part))
                bands = stream.bands(queries.rows, len(part), stream.most_pairs)
            for band in bands:
                params = {"radius_key": key_of(radius), "first_count": 1 + band.start}
                if screen:
                    screen.launch(
                        batch, stream.p, queries.part(band), packed, len(part), counts.buffer, params
                    )
                else:
                    stream.launch("count", queries.part(band), rows, counts.buffer, params)
                batch.submit_paced()
                self._advance(len(band) * len(part))
        return download(batch, counts)
