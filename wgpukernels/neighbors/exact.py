"""Running the passes of an exact search, as `plan.py` chooses them."""

from collections.abc import Callable, Iterator

import numpy as np

from ..inputs.chunk import Chunk
from ..inputs.rows import RowSource
from ..metrics.formula import relative_error
from ..metrics.spec import MetricSpec
from ..runtime.host import Array
from ..runtime.memory.buffers import Buffer, Span
from ..runtime.memory.transfer import download
from ..runtime.submit.launcher import Batch
from ..selection.keys import LEFT_OUT, NONE, key_of, value_of
from ..selection.lists import NAN_LAST, Lists, Wanted, concatenate, merge, select, select_entries
from ..selection.results import NOT_FINITE, UNPROVEN
from ..tiles.layout import Placement
from ..tiles.packing import RIGHT, Packed
from .across import Across
from .forest import Forest, Goal
from .plan import (
    ExactPass,
    Job,
    Strip,
    count_strips,
    plan_count,
    plan_exact_search,
    prefiltered_strip,
    search_strips,
)
from .prefilter import SPARE_GROUPS, Mask

# Takes the lists of the queries with these numbers (None is all), submits, and gives their statuses.
Receiver = Callable[[Lists, Array | None], Array]

_NOT_FINITE = "a value is NaN or inf, or is past float32's range once weighted"


class NotFiniteError(ValueError):
    """A kernel met NaN or inf. The caller knows the arguments, and finds the row."""


class ExactSearch:
    """One call's passes over `vectors`. `advance` is told of the pairs done.

    With a `forest` of the same rows, `nearest` may walk its trees. A search `across` components takes only
    `chosen` queries, and rows that are known to be finite.
    """

    def __init__(
        self,
        batch: Batch,
        metric: MetricSpec,
        vectors: RowSource,
        advance: Callable[[int], object] = lambda _: None,
        forest: Forest | None = None,
        across: Across | None = None,
    ) -> None:
        limits = batch.device.limits
        self._batch = batch
        self._vectors = vectors
        self._advance = advance
        self._forest = forest
        self._across = across
        self._goal: Goal | None = None
        self._job = Job(metric, vectors.partition(limits), limits, batch.tuning)
        self._stream = self._job.stream()
        # Rows that fit one chunk are uploaded once, and packed once for a prefilter's trial and its pass.
        # Of more rows on the host, the first chunk is held from a trial until the pass has used it.
        self._held: Chunk | None = None
        self._trial_rows: tuple[ExactPass, Packed] | None = None
        self.most_queries = max(self._stream.most_prepared // 2, 1)

    def nearest(
        self,
        queries: Chunk,
        wanted: Wanted,
        receive: Receiver,
        chosen: Array | None = None,
        expected: int | None = None,
        *,
        expects_copies: bool = False,
    ) -> Lists:
        """Send lists to `receive` until all queries, or those `chosen`, are proven. Gives the last ones."""
        if self._job.metric.formula.user_code:
            wanted = wanted._replace(ceiling=min(wanted.ceiling, key_of(np.inf)), nan_key=NAN_LAST)
        chunk = queries if chosen is None else queries.pick(self._batch, chosen)
        for step in plan_exact_search(
            self._job,
            chunk.rows,
            wanted.k,
            continued=wanted.floor != (0, 0),
            expected=expected,
            tree_demand=self._forest.demand if self._forest else 0,
            expects_copies=expects_copies,
        ):
            if chunk.rows < step.fewest_queries or (
                step.needs_trial and not self._passes_trial(step, queries, chosen, wanted)
            ):
                continue
            lists = self.run(step, chunk, wanted)
            statuses = receive(lists, chosen)
            if statuses.max() < UNPROVEN:
                break
            if statuses.max() >= NOT_FINITE:
                raise NotFiniteError(_NOT_FINITE)
            chosen = (np.arange(queries.rows) if chosen is None else chosen)[statuses >= UNPROVEN]
            chunk = queries.pick(self._batch, chosen)
            self._advance(-chunk.rows * self._vectors.count)
        return lists

    def _passes_trial(self, step: ExactPass, queries: Chunk, chosen: Array | None, wanted: Wanted) -> bool:
        job, count = self._job, queries.rows if chosen is None else len(chosen)
        size = min(job.tuning.tile_height, count)
        sample = (
            queries.sample(size)
            if chosen is None
            else queries.pick(self._batch, chosen[:: count // size][:size])
        )
        if step.pruned:
            assert self._forest
            radius = value_of(min(wanted.ceiling, key_of(np.inf)))
            self._goal = self._goal or self._forest.tried(
                self._batch, sample, count, wanted.k, radius, self._across
            )
            self._forest = self._forest if self._goal else None
            return bool(self._goal)
        strips = search_strips(job, step, sample.rows, wanted.k)
        if not job.rows.resident:
            self._held = held = self._held or self._vectors.stage(
                self._batch, job.rows.parts(job.rows.rows)[0]
            )
            strips = [strip for strip in strips if strip.rows.stop <= held.rows]
        self._advance(-sample.rows * strips[-1].rows.stop)
        indices = download(self._batch, self._run(step, strips, sample, wanted).span)[1::2]
        return bool(np.count_nonzero(indices == LEFT_OUT) <= job.tuning.trial_unproven_share * sample.rows)

    def run(self, step: ExactPass, queries: Chunk, wanted: Wanted) -> Lists:
        """Give each query's best entries from one pass. An unproven list has one whose index is LEFT_OUT."""
        if step.pruned:
            assert self._forest and self._goal
            self._advance(queries.rows * self._vectors.count)
            return self._forest.nearest(self._batch, queries, self._goal)
        return self._run(step, search_strips(self._job, step, queries.rows, wanted.k), queries, wanted)

    def run_packed(
        self,
        step: ExactPass,
        parts: list[tuple[range, Packed]],
        queries: Chunk,
        wanted: Wanted,
        mask: Buffer | None,
    ) -> Lists:
        """As `run`, for rows that are packed already. With `mask`, only those with a bit there count."""
        batch, best = self._batch, None
        prepared = self._stream.prepare_queries(batch, queries)
        for part, packed in parts:
            strip = prefiltered_strip(self._job, step, queries.rows, part)
            bands = self._prefiltered(step, strip, queries, prepared, wanted, packed, mask)
            best = merge(batch, best, concatenate(batch, list(bands)), wanted.k)
        assert best
        return best

    def _run(self, step: ExactPass, strips: list[Strip], queries: Chunk, wanted: Wanted) -> Lists:
        if self._trial_rows and self._trial_rows[0] is not step:
            self._trial_rows = None
        prepared, best = self._stream.prepare_queries(self._batch, queries), None
        for strip in strips:
            if strip.prefilter:
                bands = self._prefiltered(step, strip, queries, prepared, wanted)
            else:
                bands = self._scored(strip, queries, prepared, wanted)
            best = merge(self._batch, best, concatenate(self._batch, list(bands)), wanted.k)
        return best or Lists.empty(self._batch, queries.rows, 0)

    def _scored(self, strip: Strip, queries: Chunk, prepared: Chunk, wanted: Wanted) -> Iterator[Lists]:
        batch, part, across = self._batch, strip.rows, self._across
        row_tags = across and across.row_tags(part)
        rows = self._stream.prepare_rows(batch, self._stage(part))
        for band in strip.bands:
            scores = batch.scratch(len(band) * len(part))
            placement = Placement.whole(len(band), len(part))
            self._stream.write(
                batch, prepared.part(band), rows, scores.buffer, placement, flag_not_finite=True
            )
            if across and row_tags:
                across.apply(
                    scores, len(band), across.with_queries(queries.part(band).picks, row_tags), part.start
                )
            batch.submit()  # the device starts while the selection is recorded
            yield select(batch, scores, len(band), wanted, part.start)
            self._advance(len(band) * len(part))

    def _prefiltered(
        self,
        step: ExactPass,
        strip: Strip,
        queries: Chunk,
        prepared: Chunk,
        wanted: Wanted,
        packed: Packed | None = None,
        mask: Buffer | None = None,
    ) -> Iterator[Lists]:
        part, bands, prefilter = strip
        assert prefilter
        batch, chunk, groups = self._batch, self._stage(part), prefilter.groups_in(len(part))
        packed, rows = packed or self._pack(step, chunk), self._stream.prepare_rows(batch, chunk)
        minima = batch.scratch(len(bands[0]) * groups).buffer
        params = {
            "ranked": step.ranked,
            "group_rows": prefilter.group_rows,
            "spacing": prefilter.grouping.spacing,
            "bounded": int(prefilter.bounded),
            "spare": SPARE_GROUPS,
            "first_index": part.start,
        }
        # A group whose lower bound is past a radius has no hit.
        ranking = Wanted(step.ranked, ceiling=wanted.ceiling if prefilter.bounded else NONE)
        across = self._across
        row_tags = across and across.row_tags(part)
        for band in bands:
            some = queries.part(band)
            tags = across.with_queries(some.picks, row_tags) if across and row_tags else None
            eligible = Mask(mask, part.start) if mask else tags
            unneeded = 0 if wanted.diagonal is None else wanted.diagonal + band.start - part.start
            skipped = min(max(unneeded, 0), len(part) - 1) // prefilter.tiling.tile.width
            prefilter.find_minima(batch, some, packed, len(part), minima, eligible, skipped)
            first_group = skipped * prefilter.grouping.per_tile
            bounds = Span(minima, 0, len(band) * (groups - first_group))
            ranked = select(batch, bounds, len(band), ranking, first_group)
            entries = Lists.empty(batch, len(band), step.candidates)
            buffers = {
                "ranked": ranked.buffer,
                "entries": entries.buffer,
                **({"eligible": mask} if mask else {}),
            }
            self._stream.launch(
                batch,
                "neighbors/rescore",
                prepared.part(band),
                rows,
                buffers,
                {**params, "listed": ranked.length},
                candidates=step.candidates,
                masked=bool(mask),
            )
            if across and tags:
                across.apply(entries, len(band), tags, part.start)
            yield select_entries(batch, entries, wanted)
            batch.submit()
            self._advance(len(band) * len(part))

    def count(self, queries: Chunk, radius: float, *, coarse: bool) -> Array:
        """Give at least the number of rows within `radius` of each query, and not many more."""
        for step in plan_count(self._job, queries.rows, coarse=coarse):
            words = self._count(step, queries, self._widened(radius) if step.prefilter else radius)
            if not words[0]:
                return words[1:]
            self._advance(-queries.rows * self._vectors.count)
        raise NotFiniteError(_NOT_FINITE)

    def _widened(self, radius: float) -> float:
        """Allow for the prefilter and the rescoring both being off by the error bound."""
        metric = self._job.metric
        error = relative_error(self._vectors.dim) * metric.error_scale
        with np.errstate(over="ignore"):
            return float(np.float32(radius + 2 * error * (1 if metric.family.is_angular else max(radius, 0))))

    def _count(self, step: ExactPass, queries: Chunk, radius: float) -> Array:
        """Give a word that is set if the counts cannot be trusted, and then the counts."""
        batch, stream = self._batch, self._stream
        counts = batch.scratch(1 + queries.rows)
        batch.clear(counts)
        queries = queries if step.prefilter else stream.prepare_queries(batch, queries)
        for part, bands, prefilter in count_strips(self._job, step, queries.rows):
            if prefilter:
                packed = prefilter.pack(batch, self._stage(part), RIGHT)
            else:
                rows = stream.prepare_rows(batch, self._stage(part))
            for band in bands:
                params = {"radius_key": key_of(radius), "first_count": 1 + band.start}
                if prefilter:
                    prefilter.count_hits(batch, queries.part(band), packed, len(part), counts.buffer, params)
                else:
                    buffers = {"counts": counts.buffer}
                    stream.launch(batch, "neighbors/stream_count", queries.part(band), rows, buffers, params)
                batch.submit()
                self._advance(len(band) * len(part))
        return download(batch, counts)

    def _stage(self, part: range) -> Chunk:
        if self._held and part.stop <= self._held.rows:
            return self._held.part(part)
        self._held = None
        chunk = self._vectors.stage(self._batch, part)
        if len(part) == self._vectors.count:
            self._held = chunk
        return chunk

    def _pack(self, step: ExactPass, chunk: Chunk) -> Packed:
        assert step.prefilter
        if self._trial_rows:
            return self._trial_rows[1]
        packed = step.prefilter.pack(self._batch, chunk, RIGHT)
        if step.needs_trial and chunk.rows == self._vectors.count:
            self._trial_rows = step, packed
        return packed
