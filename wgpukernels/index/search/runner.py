"""The runner: it executes what `plan.py` chooses, for one search alone or for many threads' together."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from operator import attrgetter

import numpy as np

from ...inputs.row_checks import refuse_huge
from ...inputs.rows import Rows
from ...neighbors.exact import ExactSearch
from ...neighbors.nearest import SIZE_ADVICE, nearest, receive_in_place
from ...neighbors.radius import within
from ...neighbors.radius_hits import Hits
from ...neighbors.results import Neighbors
from ...runtime.host import Array
from ...runtime.memory.cache import DeviceCache
from ...runtime.progress import progress_bar
from ...runtime.submit.combining import Download
from ...runtime.submit.launcher import Batch
from ...selection.lists import MAX_ITEMS, Wanted
from ...selection.results import NOT_FINITE, UNPROVEN, Results
from ..contents import Contents
from .eligible import Eligible
from .executor import Bundle, Executor, Launch
from .int8_copy import Int8Copy
from .listed import ListedRows
from .plan import IndexShape, Method, Pass, SearchShape, can_share, every_pass, most_together, plan_search
from .requests import Options, Request, count_of, hand_out, in_runs, read_results
from .scans import RECORDINGS, RecordedScan, Scans
from .trees import Trees
from .warming import blank_rows, compile_exact_search, query_forms

_OPTIONS, _K = map(attrgetter, ("route.options", "k"))
_KEPT_PLANS = 1024


class Runner:
    """Searches the rows that one version of an index has on the device. Only a graph has `walks`."""

    def __init__(self, contents: Contents, walks: Executor | None, earlier: "Runner | None") -> None:
        self.metric, self.stored = metric, stored = contents.metric, contents.rows
        self._device = stored.storage.device
        self._limits = limits = self._device.limits
        bits, live = stored.codec.encoding.bits, contents.table.total
        self._shape = shape = IndexShape(
            metric, stored.count, live, stored.width, bits, stored.stride, bool(walks)
        )
        self._most_together = most_together(shape, limits)
        self._plan = lru_cache(_KEPT_PLANS)(
            lambda search, tuning: plan_search(shape, SearchShape(*search), limits, tuning)
        )
        recorded: DeviceCache[RecordedScan] = DeviceCache(RECORDINGS)
        earlier_copy = earlier._int8_copy if earlier else None
        self._int8_copy: Int8Copy = Int8Copy(metric, stored, recorded, earlier_copy)
        self._executors = {
            **({Method.WALK: walks} if walks else {}),
            Method.LISTED: ListedRows(metric, stored),
            Method.TREES: Trees(metric, stored, recorded),
            Method.INT8_COPY: self._int8_copy,
            Method.SCAN: Scans(metric, stored, recorded),
        }

    def can_share(self, queries: int, options: Options) -> bool:
        return can_share(
            self._shape, queries, options.k, options.eligible.total, self._limits, self._device.tuning
        )

    def _first_ready(self, queries: int, options: Options, *, is_shared: bool) -> Pass:
        k, eligible, ef, _ = options
        search = queries, k, ef, eligible.total, eligible.is_filtered, is_shared
        for step in self._plan(search, self._device.tuning):
            if step.method is Method.EXACT or self._executors[step.method].is_ready(step, queries, options):
                break
        return step

    def run(self, given: Rows, options: Options, *, resident: bool, progress: bool | None) -> Neighbors:
        """Run one search alone. Its results are `resident` on the device, or else go to the host."""
        queries, batch, (k, eligible, *_) = self.stored.codec.queries(given), Batch(self._device), options
        step = self._first_ready(queries.count, options, is_shared=False)
        if step.method is Method.EXACT:
            rows, forest = eligible.rows(), eligible.forest(self.metric)
            return nearest(
                batch, self.metric, queries, rows, k, resident=resident, progress=progress, forest=forest
            )

        results = Results(batch, (*queries.array.shape[:-1], k), resident=resident, advice=SIZE_ADVICE)
        launches, done = self._executors[step.method].alone(batch, step, queries, options), 0
        launch = next(launches, None)
        is_brief = not launch or launch.queries.rows == queries.count
        with progress_bar(progress, "queries", queries.count, brief=is_brief) as advance:
            while launch:
                count = launch.queries.rows
                statuses = launch.settle(partial(results.receive, launch.found, done * k, count))
                if (worst := statuses.max()) >= NOT_FINITE:
                    queries.refuse_bad_values()
                unproven = 0
                if worst >= UNPROVEN:
                    unproven = self._redo(batch, launch, options, statuses, results, done * k)
                launch.end(count, unproven)
                advance(count)
                launch, done = next(launches, None), done + count
        return Neighbors(results.values, results.ids)

    def start(self, batch: Batch, requests: list[Request]) -> Iterator[Download]:
        """Add many requests to a batch, in as few launches as their passes allow."""
        most, asked = self._most_together, defaultdict(list)
        for request in requests:
            asked[request.route.options].append(request)
        passes: dict[Options, Pass] = {}
        alike: dict[tuple[Executor, Eligible | None], list[Request]] = defaultdict(list)
        for options, some in asked.items():
            passes[options] = step = self._first_ready(min(count_of(some), most), options, is_shared=True)
            if executor := self._executors.get(step.method):  # EXACT cannot be shared
                alike[executor, None if executor.MIXES_FILTERS else options.eligible] += some

        for number, ((executor, _), group) in enumerate(alike.items()):
            like, largest = self.stored.codec.queries(group[0].route.like), max(map(_OPTIONS, group), key=_K)
            for some, queries in in_runs(group, most):
                bundle = Bundle(some, queries, like, largest, passes, most, number)
                launch = executor.together(batch, bundle)
                deliver = partial(self._deliver, batch, bundle, launch)
                yield Download(launch.found.span(launch.queries.rows), deliver)

    def _deliver(self, batch: Batch, bundle: Bundle, launch: Launch, words: Array) -> None:
        shape = launch.queries.rows, bundle.options.k
        found, statuses = read_results(words, *shape)
        statuses, unproven = statuses[: bundle.queries], 0
        if launch.least_failure > UNPROVEN and statuses.max() >= UNPROVEN:
            results = Results(batch, shape, resident=False, advice=SIZE_ADVICE)
            if unproven := self._redo(batch, launch, bundle.options, statuses, results, 0):
                found = Neighbors(results.values, results.ids)
        launch.end(bundle.queries, unproven)
        hand_out(bundle.requests, found, statuses >= launch.least_failure)

    def _redo(
        self,
        batch: Batch,
        launch: Launch,
        options: Options,
        statuses: Array,
        results: Results,
        first_hit: int,
    ) -> int:
        """Run EXACT for a launch's unproven queries, and count them. If any, all its hits go to `results`."""
        if len(unproven := np.flatnonzero((statuses >= UNPROVEN) & (statuses < NOT_FINITE))):
            rows, k = options.eligible.rows(), options.k
            receive = partial(receive_in_place, batch, results, launch.found, first_hit, k, rows.ids)
            ExactSearch(batch, self.metric, rows).nearest(launch.queries, Wanted(k), receive, unproven)
        return len(unproven)

    def within(
        self, given: Rows, radius: float, eligible: Eligible, *, resident: bool, progress: bool | None
    ) -> Hits:
        """Find the rows within a radius. That is always an exact search, also of a graph."""
        metric, tuning = self.metric, self._device.tuning
        if metric.estimates:  # a query that was rounded to int8 could lose hits near the radius
            tuning = replace(tuning, int8_prefilter=False)
        batch, queries = Batch(self._device, tuning), self.stored.codec.queries(given)
        rows, forest = eligible.rows(), eligible.forest(metric)
        return within(
            batch, metric, queries, rows, radius, resident=resident, progress=progress, forest=forest
        )

    @contextmanager
    def naming_bad_queries(self, queries: Callable[[], Rows]) -> Iterator[None]:
        """Make an error about some of a call's `queries` give the row's number among them all."""
        try:
            yield
        except ValueError:
            given = queries()
            self.stored.codec.queries(given).refuse_bad_values()
            if self._shape.is_graph and not self.metric.exact.by_direction:
                refuse_huge(given.name, given.array)
            raise

    def warm_up(self, samples: list[Rows], eligible: Eligible) -> None:
        """Compile every pass that the planner may choose, for queries that are encoded as any of these."""
        batch, blank = Batch(self._device), blank_rows(self.stored)
        forms = query_forms(batch, [self.stored.codec.queries(sample) for sample in samples])
        for step in every_pass(self._shape, self._limits, batch.tuning):
            if step.method is Method.EXACT:
                compile_exact_search(batch, self.metric, blank, forms)
            else:
                self._executors[step.method].warm_up(batch, step, blank, forms)
        batch.finish()
        if forest := eligible.forest(self.metric):
            forest.demand += MAX_ITEMS  # so that the next search builds the trees, if it would walk them
