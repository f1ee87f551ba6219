"""The runner: it executes what `plan.py` chooses, for one search alone or for many threads' together."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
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
from ...runtime.progress import progress_bar
from ...runtime.submit.combining import Download
from ...runtime.submit.launcher import Batch
from ...selection.lists import MAX_ITEMS, Wanted
from ...selection.results import NOT_FINITE, UNPROVEN, Results
from ..contents import Contents
from .eligible import Eligible
from .executor import Bundle, Executor, Launch
from .listed import ListedRows
from .plan import IndexShape, Method, Pass, SearchShape, can_share, every_pass, most_together, plan_search
from .requests import Options, Request, hand_out, in_runs, read_results
from .scans import Scans
from .trees import Trees
from .warming import blank_rows, compile_exact_search, query_forms

_NONE = np.empty(0, np.int64)


class Runner:
    """Searches the rows that one version of an index has on the device.

    Its `own` executors are those that only its kind of index has.
    """

    def __init__(self, contents: Contents, own: Mapping[Method, Executor]) -> None:
        self.metric, self.stored = metric, stored = contents.metric, contents.rows
        self._device = stored.storage.device
        bits, live = stored.codec.encoding.bits, contents.table.total
        self._shape = IndexShape(
            metric, stored.count, live, stored.width, bits, stored.stride, contents.WALKS
        )
        self.executors = {
            Method.LISTED: ListedRows(metric, stored),
            Method.TREES: Trees(metric, stored),
            Method.SCAN: Scans(metric, stored),
            **own,
        }

    def can_share(self, queries: int, options: Options) -> bool:
        device = self._device
        return can_share(self._shape, _shape_of(queries, options, True), device.limits, device.tuning)

    def _first_ready(self, queries: int, options: Options, *, is_shared: bool) -> Pass:
        search, device = _shape_of(queries, options, is_shared), self._device
        *faster, exact = plan_search(self._shape, search, device.limits, device.tuning)
        for step in faster:
            if self.executors[step.method].is_ready(step, queries, options):
                return step
        return exact

    def run(self, given: Rows, options: Options, *, resident: bool, progress: bool | None) -> Neighbors:
        """Run one search alone. Its results are `resident` on the device, or else go to the host."""
        queries, batch, (k, eligible, *_) = self.stored.codec.queries(given), Batch(self._device), options
        step = self._first_ready(queries.count, options, is_shared=False)
        if step.method is Method.EXACT:
            rows, forest = eligible.rows(), eligible.forest(self.metric)
            return nearest(
                batch, self.metric, queries, rows, k, resident=resident, progress=progress, forest=forest
            )

        executor = self.executors[step.method]
        parts = executor.parts(step, queries, options)
        results = Results(batch, (*queries.array.shape[:-1], k), resident=resident, advice=SIZE_ADVICE)
        with progress_bar(progress, "queries", queries.count, brief=len(parts) == 1) as advance:
            for part, launch in zip(parts, executor.alone(batch, step, queries, parts, options), strict=True):
                statuses = launch.settle(partial(results.receive, launch.found, part.start * k, len(part)))
                if statuses.max() >= NOT_FINITE:
                    queries.refuse_bad_values()
                self._finish(batch, launch, options, statuses, lambda: results, part.start * k)
                advance(len(part))
        return Neighbors(results.values, results.ids)

    def start(self, batch: Batch, requests: list[Request]) -> Iterator[Download]:
        """Add many requests to a batch, in as few launches as their passes allow."""
        most, asked = (
            most_together(self._shape, self._device.limits),
            defaultdict[Options, list[Request]](list),
        )
        for request in requests:
            asked[request.options].append(request)
        passes, alike = {}, defaultdict[tuple[Method, Eligible | None], list[Options]](list)
        for options, some in asked.items():
            queries = min(sum([request.count for request in some]), most)
            passes[options] = step = self._first_ready(queries, options, is_shared=True)
            if executor := self.executors.get(step.method):  # EXACT cannot be shared
                alike[step.method, None if executor.MIXES_FILTERS else options.eligible].append(options)

        numbers = defaultdict[Method, int](int)
        for (method, _), group in alike.items():
            like, largest = (
                self.stored.codec.queries(asked[group[0]][0].route.like),
                max(group, key=attrgetter("k")),
            )
            for some, queries in in_runs([request for options in group for request in asked[options]], most):
                bundle = Bundle(some, queries, like, largest, passes, most, numbers[method])
                numbers[method] += 1
                launch = self.executors[method].together(batch, bundle)
                yield Download(
                    launch.found.span(launch.queries.rows), partial(self._deliver, batch, bundle, launch)
                )

    def _deliver(self, batch: Batch, bundle: Bundle, launch: Launch, words: Array) -> None:
        shape = launch.queries.rows, bundle.options.k
        found, statuses = read_results(words, *shape)
        results = partial(Results, batch, shape, resident=False, advice=SIZE_ADVICE)
        if redone := self._finish(batch, launch, bundle.options, statuses[: bundle.queries], results, 0):
            found = Neighbors(redone.values, redone.ids)
        hand_out(bundle.requests, found, statuses >= launch.least_failure)

    def _finish(
        self,
        batch: Batch,
        launch: Launch,
        options: Options,
        statuses: Array,
        results: Callable[[], Results],
        first_hit: int,
    ) -> Results | None:
        """Run EXACT for a launch's unproven queries. If there are any, all its hits go to `results`."""
        redone, unproven, k = None, _NONE, options.k
        if statuses.max() >= UNPROVEN:
            unproven = np.flatnonzero((statuses >= UNPROVEN) & (statuses < NOT_FINITE))
        if len(unproven):
            rows, redone = options.eligible.rows(), results()
            receive = partial(receive_in_place, batch, redone, launch.found, first_hit, k, rows.ids)
            ExactSearch(batch, self.metric, rows).nearest(launch.queries, Wanted(k), receive, unproven)
        launch.end(len(statuses), len(unproven))
        return redone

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

    def refuse_bad_values(self, given: Rows) -> None:
        """Name the first of these queries that a search would refuse, if there is one."""
        self.stored.codec.queries(given).refuse_bad_values()
        if self._shape.is_graph and not self.metric.exact.by_direction:
            refuse_huge(given.name, given.array)

    def warm_up(self, samples: list[Rows], eligible: Eligible) -> None:
        """Compile every pass that the planner may choose, for queries that are encoded as any of these."""
        batch, blank = Batch(self._device), blank_rows(self.stored)
        forms = query_forms(batch, [self.stored.codec.queries(sample) for sample in samples])
        for step in every_pass(self._shape, self._device.limits, batch.tuning):
            if step.method is Method.EXACT:
                compile_exact_search(batch, self.metric, blank, forms)
            else:
                self.executors[step.method].warm_up(batch, step, blank, forms)
        batch.finish()
        if forest := eligible.forest(self.metric):
            forest.demand += MAX_ITEMS  # so that the next search builds the trees, if it would walk them


@contextmanager
def naming_bad_queries(runner: Runner, queries: Rows) -> Iterator[None]:
    """Make an error about some of a call's `queries` give the row's number among them all."""
    try:
        yield
    except ValueError:
        runner.refuse_bad_values(queries)
        raise


def _shape_of(queries: int, options: Options, is_shared: bool) -> SearchShape:
    eligible = options.eligible
    return SearchShape(queries, options.k, options.ef, eligible.total, eligible.is_filtered, is_shared)
