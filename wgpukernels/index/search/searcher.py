"""The way in to every search of an index: checking the arguments, and grouping queries by their filters."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from ...inputs.arrays import AnyArray
from ...inputs.chunk import FLOAT32
from ...inputs.scalars import factor, positive_int
from ...neighbors.results import Neighbors
from ...runtime.array import copy_on_device
from ...runtime.host import Array
from ...runtime.memory.cache import DeviceCache
from ...runtime.progress import progress_bar
from ...runtime.submit.combining import MOST_QUERIES, combiner_of
from ..contents import Contents
from ..ids.filters import Filter, FilterReader, Filters, QueryGroup, are_prepared, without_ids
from .eligible import Eligible
from .executor import Executor
from .queries import query_bytes, query_rows
from .refined_search import RefinedSearch
from .requests import Options, Request, Route, Subsearch, answer_all, empty_hits, put_hits, shaped_like
from .runner import Runner

_MOST_ROUTES = 256  # for each filter
_NO_FILTER = Filter(None, np.empty(0), True)

_Kept = TypeVar("_Kept")
_ByFilter = WeakKeyDictionary[Filter, _Kept]
# Gives the executor of a graph's walks from its contents. An index that is no graph has None.
WalksOf = Callable[[Any], Executor] | None


class PreparedSearch(NamedTuple):
    """A checked search. Its result is `finish` of its request's answer, or `alone` if it gets none."""

    request: Request | None
    finish: Callable[[Neighbors], Neighbors]
    alone: Callable[[], Neighbors]


class Searcher:
    """Searches one version of an index, and keeps what its searches share.

    Nothing that it keeps refers back to it, so an old version's memory is freed as its last search ends.
    """

    def __init__(self, contents: Contents, walks_of: WalksOf, earlier: Runner | None, owner: object) -> None:
        self.contents, self._walks_of, rows = contents, walks_of, contents.rows
        self.device, self.filters = rows.storage.device, FilterReader(owner, contents.table)
        # Candidates for refining are named by their row numbers, not by their ids.
        searched = replace(contents, rows=replace(rows, ids=None)) if rows.finer else contents
        self.runner = Runner(searched, walks_of(searched) if walks_of else None, earlier)
        # What searches go through: the runner, or the wrapper that refines its results.
        self.engine = RefinedSearch(self.runner, rows, contents.named_metric) if rows.finer else self.runner
        self._encode = partial(query_bytes, contents)
        self.combiner = combiner_of(self.device)
        self._routes: DeviceCache[dict[Hashable, Route]] = DeviceCache()
        self._filtered_routes: DeviceCache[_ByFilter[dict[Hashable, Route]]] = DeviceCache()
        self._eligibles: DeviceCache[_ByFilter[_ByFilter[Eligible]]] = DeviceCache()

    @cached_property
    def unrounded(self) -> "Searcher":
        """The searcher of the same float32 rows, for queries that float32 would blur."""
        contents = replace(self.contents, wide_queries=True)
        return Searcher(contents, self._walks_of, self.runner, self.filters.owner)

    def suiting(self, queries: AnyArray) -> "Searcher":
        return self.unrounded if self.contents.would_blur(queries) else self

    def eligible(self, allow: Filter | None = None, exclude: Filter | None = None) -> Eligible:
        """Give the rows that pass these filters. They are kept for as long as prepared filters are."""
        if not are_prepared(allow, exclude):
            return Eligible(self.runner.stored, self.contents.table, allow, exclude)
        by_allowed = self._eligibles.get(self.device, WeakKeyDictionary)
        allowed, excluded = allow or _NO_FILTER, exclude or _NO_FILTER
        known = by_allowed.get(allowed) or by_allowed.setdefault(allowed, WeakKeyDictionary())
        return known.get(excluded) or known.setdefault(
            excluded, Eligible(self.runner.stored, self.contents.table, allow, exclude)
        )

    def search(
        self,
        q: ArrayLike,
        k: int,
        ef: int,
        allow: Filters,
        exclude: Filters,
        oversample: float | None,
        progress: bool | None,
    ) -> Neighbors:
        """Search the index, in a submission that other threads share if the call is small."""
        if route := self.known_route(q, k, ef, allow, exclude, oversample, progress):
            given = np.asarray(q)
            found: Neighbors | None = self.combiner.answer(self.device, Request(route, given))
            return found or self._alone(given, route.options, False)
        request, finish, alone = self.prepare(q, k, ef, allow, exclude, oversample, progress)
        found = self.combiner.answer(self.device, request) if request else None
        return finish(found) if found else alone()

    def known_route(
        self,
        q: ArrayLike,
        k: int,
        ef: int,
        allow: Filters,
        exclude: Filters,
        oversample: float | None,
        progress: bool | None,
    ) -> Route | None:
        """Give the route of an earlier call whose arguments had these shapes.

        Such a call skips validation, which doubles the rate that many threads reach.
        """
        routes = self._routes_for(k, allow, exclude, oversample, progress)
        if routes and type(q) is np.ndarray and (route := routes.get((q.shape, q.dtype, k, ef))):
            return None if self.contents.would_blur(q) else route
        return None

    def prepare(
        self,
        q: ArrayLike,
        k: int,
        ef: int,
        allow: Filters,
        exclude: Filters,
        oversample: float | None,
        progress: bool | None,
    ) -> PreparedSearch:
        """Check a search's arguments and read its filters."""
        routes = self._routes_for(k, allow, exclude, oversample, progress)
        given, k = self.contents.checked("q", q), positive_int("k", k)
        if (searcher := self.suiting(given)) is not self:
            return searcher.prepare(given, k, ef, allow, exclude, oversample, progress)
        oversample = None if oversample is None else factor("oversample", oversample)
        if oversample and self.engine is self.runner:
            raise ValueError("oversample needs an index made with refine=, which scores the candidates again")
        count = len(given) if given.ndim == 2 else 1
        device = None if isinstance(given, np.ndarray) else self.device  # where the results go
        groups = self.filters.groups(count, allow, exclude)
        options_of = partial(self._options, k, ef, oversample)
        shaped = partial(shaped_like, given, device=device)
        if not isinstance(groups, QueryGroup):
            by_groups = partial(self._by_groups, np.atleast_2d(given), k, groups, options_of, progress)
            return PreparedSearch(None, shaped, lambda: shaped(by_groups()))

        options = options_of(groups)
        rows = given if options.k == k else np.atleast_2d(given)

        def trimmed(found: Neighbors) -> Neighbors:
            return found if options.k == k else shaped(without_ids(found, groups.dropped))

        def finish(found: Neighbors) -> Neighbors:
            with progress_bar(progress, "queries", count, brief=True) as advance:
                advance(count)
            return trimmed(found)

        request = None
        if isinstance(rows, np.ndarray) and (route := self._route(rows, options)):
            request = Request(route, rows)
            if routes is not None and rows is q:
                if len(routes) >= _MOST_ROUTES:
                    routes.clear()
                routes[rows.shape, rows.dtype, k, ef] = route
        return PreparedSearch(request, finish, lambda: trimmed(self._alone(rows, options, progress)))

    def _routes_for(
        self, k: int, allow: Filters, exclude: Filters, oversample: float | None, progress: bool | None
    ) -> dict[Hashable, Route] | None:
        """Give the routes of calls with this filter, unless the other arguments must be checked each time."""
        is_quiet = progress is None or progress is False
        if not (is_quiet and type(k) is int and exclude is None and oversample is None):
            return None
        if allow is None:
            return self._routes.get(self.device, dict)
        if type(allow) is not Filter:
            return None
        by_filter = self._filtered_routes.get(self.device, WeakKeyDictionary)
        return by_filter.get(allow) or by_filter.setdefault(allow, {})

    def _options(self, k: int, ef: int, oversample: float | None, group: QueryGroup) -> Options:
        return Options(k + group.dropped.shape[1], self.eligible(group.allow, group.exclude), ef, oversample)

    def _route(self, given: Array, options: Options) -> Route | None:
        """Give the route for a shared search of these queries, or None if they must run alone."""
        if not self.runner.can_share(len(given) if given.ndim == 2 else 1, options):
            return None
        like = query_rows(self.contents, given.copy())  # a view could keep a large array alive
        is_encoded = like.encoding == FLOAT32 and given.dtype == np.float32 and not like.transform
        return Route(self.engine.start, options, like, None if is_encoded else self._encode)

    def _alone(self, given: AnyArray, options: Options, progress: bool | None) -> Neighbors:
        queries, resident = query_rows(self.contents, given), not isinstance(given, np.ndarray)
        return self.engine.run(queries, options, resident=resident, progress=progress)

    def _by_groups(
        self,
        rows: Array,
        k: int,
        groups: Iterable[QueryGroup],
        options_of: Callable[[QueryGroup], Options],
        progress: bool | None,
    ) -> Neighbors:
        """Search for queries that have different filters, as if each group came from a thread of its own."""
        found = empty_hits(len(rows), k)

        def subsearch(group: QueryGroup) -> Subsearch:
            some, options = rows[group.queries], options_of(group)

            def store(hits: Neighbors) -> None:
                put_hits(found, group.queries, without_ids(hits, group.dropped))
                advance(len(some))

            route = self._route(some, options)
            alone = partial(self._alone, some, options, False)
            return Subsearch(route and Request(route, some), alone, store)

        with (
            self.runner.naming_bad_queries(partial(query_rows, self.contents, rows)),
            progress_bar(progress, "queries", len(rows), brief=len(rows) <= MOST_QUERIES) as advance,
        ):
            answer_all(self.device, map(subsearch, groups))
        return found

    def warm_up(self, k: int) -> None:
        contents, shift = self.contents, self.contents.shift
        resident = copy_on_device(self.device, np.ones((2, contents.rows.dim), np.float32))
        # With a shift, all queries go by way of the host, and must be near the rows.
        samples: list[AnyArray] = (
            [np.stack([shift.origin] * 2)] if shift else [np.asarray(resident), resident]
        )
        self.engine.warm_up([query_rows(contents, each) for each in samples], self.eligible())
        self.search(samples[0][0], k, k, None, None, None, False)
        if contents.may_widen:
            self.unrounded.warm_up(k)
