"""What a search does in either kind of index: reading its arguments, and routing each query."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from ...inputs.arrays import AnyArray
from ...inputs.chunk import FLOAT32
from ...inputs.scalars import factor, positive_int
from ...neighbors.results import Neighbors
from ...runtime.array import copy_on_device
from ...runtime.flags import flag
from ...runtime.host import Array
from ...runtime.progress import progress_bar
from ...runtime.submit.combining import MOST_QUERIES, combiner_of
from ...selection.lists import MAX_ITEMS
from ..contents import Contents
from ..ids.filters import Filter, FilterReader, Filters, QueryGroup, without_ids
from .eligible import Eligible
from .queries import QueryReader
from .refined_search import Refiner
from .requests import Part, Request, Route, Terms, answer_parts, empty_hits, put_hits, shaped_like
from .runner import Finder
from .warming import compile_refining

_MOST_ROUTES = 256  # for each filter
_NO_FILTER = Filter(None, np.empty(0), True)

_Kept = TypeVar("_Kept")
_ByFilter = WeakKeyDictionary[Filter, _Kept]
# Gives a version's finder, which may take over what the finder of an earlier one keeps.
FinderMaker = Callable[[Any, Finder | None], Finder]


class Searcher:
    """Searches one version of an index, and keeps what its searches share.

    Nothing that it keeps refers back to it, so an old version's memory is freed as its last search ends.
    """

    def __init__(
        self, contents: Contents, make_finder: FinderMaker, earlier: Finder | None, owner: object
    ) -> None:
        self.contents, self._make_finder = contents, make_finder
        self.finder = finder = make_finder(contents, earlier)
        self.device = contents.rows.storage.device
        self.filters, self.reader = FilterReader(owner, contents.table), QueryReader(finder.metric, contents)
        self._refiner = Refiner(finder, self.reader) if contents.rows.finer else None
        self._combiner = combiner_of(self.device)
        self._routes: _ByFilter[dict[Hashable, Route]] = WeakKeyDictionary()
        # Their tables go up at their first use, and so again after the device has dropped some work.
        self._eligibles: Callable[[int], _ByFilter[_ByFilter[Eligible]]] = lru_cache(1)(
            lambda _: WeakKeyDictionary()
        )

    @cached_property
    def unrounded(self) -> "Searcher":
        """Searches the same float32 rows for queries that float32 would blur."""
        return Searcher(
            replace(self.contents, wide_queries=True), self._make_finder, self.finder, self.filters.owner
        )

    def suiting(self, queries: AnyArray) -> "Searcher":
        return self.unrounded if self.contents.would_blur(queries) else self

    def eligible(self, allow: Filter | None = None, exclude: Filter | None = None) -> Eligible:
        by_allowed = self._eligibles(self.device.epoch)
        known = by_allowed.get(allow or _NO_FILTER) or by_allowed.setdefault(
            allow or _NO_FILTER, WeakKeyDictionary()
        )
        key, contents = exclude or _NO_FILTER, self.contents
        return known.get(key) or known.setdefault(
            key, Eligible(contents.rows, contents.table, allow, exclude)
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
        """A call like an earlier one takes its route with no checks, which would limit many threads' rate."""
        key = None
        is_plain = (
            type(k) is int and exclude is oversample is None and (progress is None or progress is False)
        )
        if is_plain and type(q) is np.ndarray and (allow is None or type(allow) is Filter):
            key, routes = (q.shape, q.dtype, k, ef, self.device.epoch), self._routes.get(allow or _NO_FILTER)
            if routes and (route := routes.get(key)) and not self.contents.would_blur(q):
                return self._answer(q, route)

        given, k = self.contents.checked("q", q), positive_int("k", k)
        if (searcher := self.suiting(given)) is not self:
            return searcher.search(given, k, ef, allow, exclude, oversample, progress)
        oversample = None if oversample is None else factor("oversample", oversample)
        if oversample and not self._refiner:
            raise ValueError("oversample needs an index made with refine=, which scores the candidates again")
        groups = self.filters.groups(len(given) if given.ndim == 2 else 1, allow, exclude)
        if not isinstance(groups, QueryGroup):
            return self._search_groups(given, k, groups, partial(self._terms, k, ef, oversample), progress)
        terms = self._terms(k, ef, oversample, groups)
        rows = given if terms.k == k else np.atleast_2d(given)
        if (
            isinstance(rows, np.ndarray)
            and not flag("progress", progress)
            and (route := self._route(rows, terms))
        ):
            if key and rows is q:
                self._remember(groups.allow or _NO_FILTER, key, route)
            found = self._answer(rows, route)
        else:
            found = self._search_alone(rows, terms, progress)
        return found if terms.k == k else shaped_like(self.device, given, without_ids(found, groups.dropped))

    def _terms(self, k: int, ef: int, oversample: float | None, group: QueryGroup) -> Terms:
        return Terms(k + group.dropped.shape[1], self.eligible(group.allow, group.exclude), ef, oversample)

    def _remember(self, allow: Filter, key: Hashable, route: Route) -> None:
        routes = self._routes.setdefault(allow, {})
        if len(routes) >= _MOST_ROUTES:
            routes.clear()
        routes[key] = route

    def _answer(self, given: Array, route: Route) -> Neighbors:
        found: Neighbors | None = self._combiner.answer(self.device, Request(route, given))
        return found or self._search_alone(given, route.terms, False)

    def _route(self, given: Array, terms: Terms) -> Route | None:
        if not self.finder.is_small(len(given) if given.ndim == 2 else 1, terms):
            return None
        like = self.reader.stored(given.copy())  # a view could keep a large array alive
        is_encoded = like.encoding == FLOAT32 and given.dtype == np.float32 and not like.transform
        encode = np.ndarray.tobytes if is_encoded else self.reader.encoded
        return Route((self._refiner or self.finder).start, terms, like, encode)

    def _search_alone(self, given: AnyArray, terms: Terms, progress: bool | None) -> Neighbors:
        if self._refiner:
            return self._refiner.search(given, terms, progress)
        resident = not isinstance(given, np.ndarray)
        return self.finder.find(self.reader.stored(given), terms, resident=resident, progress=progress)

    def _search_groups(
        self,
        given: AnyArray,
        k: int,
        groups: Iterable[QueryGroup],
        terms_of: Callable[[QueryGroup], Terms],
        progress: bool | None,
    ) -> Neighbors:
        rows = np.atleast_2d(given)
        found, brief = empty_hits(len(rows), k), len(rows) <= MOST_QUERIES

        def part(group: QueryGroup) -> Part:
            some, terms = rows[group.queries], terms_of(group)

            def store(hits: Neighbors) -> None:
                put_hits(found, group.queries, without_ids(hits, group.dropped))
                advance(len(some))

            route = self._route(some, terms)
            return Part(
                Request(route, some) if route else None,
                partial(self._search_alone, some, terms, False),
                store,
            )

        with (
            self.finder.naming_bad_queries(partial(self.reader.stored, rows)),
            progress_bar(progress, "queries", len(rows), brief=brief) as advance,
        ):
            answer_parts(self.device, map(part, groups))
        return shaped_like(self.device, given, found)

    def warm_up(self, k: int) -> None:
        stored, shift = self.contents.rows, self.contents.shift
        resident = copy_on_device(self.device, np.ones((2, stored.dim), np.float32))
        # With a shift, all queries go by way of the host, and must be near the rows.
        samples: list[AnyArray] = (
            [np.stack([shift.origin] * 2)] if shift else [np.asarray(resident), resident]
        )
        self.finder.warm_up([self.reader.stored(each) for each in samples])
        if stored.finer:
            resident[np.zeros(1, np.int64)]  # a further round takes some of the queries
            compile_refining(self.finder.metric.exact, stored, self.reader.exact(samples[0]))
        if forest := self.eligible().forest(self.finder.metric):
            forest.demand += MAX_ITEMS  # so that the next search builds the trees, if it would walk them
        self.search(samples[0][0], k, k, None, None, None, False)
        if self.contents.may_widen:
            self.unrounded.warm_up(k)
