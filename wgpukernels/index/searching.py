"""What a search does in either kind of index: reading its arguments, and routing each query."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import chain
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray
from ..inputs.bits import bit_rows
from ..inputs.float32_conversion import float32_rows
from ..inputs.rows import Rows, WideRows
from ..inputs.scalars import factor, positive_int
from ..neighbors.results import Neighbors
from ..runtime.array import copy_on_device
from ..runtime.combining import MOST_QUERIES, Download, answer
from ..runtime.flags import flag
from ..runtime.host import Array
from ..runtime.launcher import Batch
from ..runtime.progress import progress_bar
from .contents import Contents
from .eligible import Eligible
from .filters import Filter, FilterReader, Filters, QueryGroup, without_ids
from .finding import Finder
from .refining import Refinement, Task
from .requests import Part, Request, Terms, answer_parts, empty_hits, hand_out, put_hits
from .rotation import RotatedRows
from .warming import compile_refining


class Searcher:
    """Searches one version of an index, and keeps what its searches share."""

    def __init__(self, contents: Contents, finder: Finder, owner: object) -> None:
        self.contents, self.finder, self.filters = contents, finder, FilterReader(owner, contents.table)
        self._metric, self.device = finder.metric, contents.rows.storage.device
        # Their tables go up at their first use, and so again after the device has dropped some work.
        self._in_epoch: Callable[[int], tuple[Eligible, WeakKeyDictionary[Filter, Eligible]]] = lru_cache(1)(
            lambda _: (Eligible(contents.rows, contents.table), WeakKeyDictionary())
        )

    def eligible(self, allow: Filter | None = None, exclude: Filter | None = None) -> Eligible:
        live, filtered = self._in_epoch(self.device.epoch)
        rows, table = self.contents.rows, self.contents.table
        if exclude:
            return Eligible(rows, table, allow, exclude)
        if not allow:
            return live
        return filtered.get(allow) or filtered.setdefault(allow, Eligible(rows, table, allow))

    def exact_queries(self, given: AnyArray) -> Rows:
        metric, shift = self._metric, self.contents.shift
        if metric.indexes_bits:
            return bit_rows("q", given, self.contents.rows.dim)
        if metric.invariance == "translation":  # the index's own shift takes the place of a call's
            given = np.asarray(given) if shift else given
            wide = metric.is_wide and isinstance(given, np.ndarray)
            return (WideRows if wide else Rows)("q", given, shift)
        return float32_rows(metric.invariance, q=given)[0]

    def for_storage(self, exact: Rows) -> Rows:
        rotation = self.contents.rows.rotation
        return RotatedRows(exact, rotation) if rotation else exact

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
        given, k = self.contents.checked("q", q), positive_int("k", k)
        oversample = None if oversample is None else factor("oversample", oversample)
        if oversample and not self.contents.rows.finer:
            raise ValueError("oversample needs an index made with refine=, which scores the candidates again")
        if exclude is None and (allow is None or isinstance(allow, Filter)):
            terms = Terms(k, self.eligible(self.filters.one("allow", allow)), ef, oversample)
            return self._search(given, terms, progress)
        groups = self.filters.groups(len(given) if given.ndim == 2 else 1, allow, exclude)
        return self._search_groups(given, groups, Terms(k, self.eligible(), ef, oversample), progress)

    def _search(self, given: AnyArray, terms: Terms, progress: bool | None) -> Neighbors:
        exact = self.exact_queries(given)
        is_shared = isinstance(given, np.ndarray) and not flag("progress", progress)
        if is_shared and (request := self._request(exact, terms)) and (found := answer(request)):
            distances, ids = found
            return Neighbors(distances[0], ids[0]) if given.ndim == 1 else Neighbors(distances, ids)
        return self._search_alone(given, terms, progress)

    def _request(self, exact: Rows, terms: Terms) -> Request | None:
        if not self.finder.is_small(exact.count, terms):
            return None
        start = self._start_refining if self.contents.rows.finer else self.finder.start
        return Request(start, self.for_storage(exact), terms)

    def _search_alone(self, given: AnyArray, terms: Terms, progress: bool | None) -> Neighbors:
        if not self.contents.rows.finer:
            queries, resident = self.for_storage(self.exact_queries(given)), not isinstance(given, np.ndarray)
            return self.finder.find(queries, terms, resident=resident, progress=progress)

        def candidates(_: Array, some: AnyArray, width: int, progress: bool | None) -> Neighbors:
            queries = self.for_storage(self.exact_queries(some))
            return self.finder.find(queries, terms._replace(k=width), resident=False, progress=progress)

        totals = np.broadcast_to(terms.eligible.total, len(given) if given.ndim == 2 else 1)
        task = Task(given, terms.k, terms.oversample, progress, self.exact_queries, candidates, totals)
        with self.naming_bad_queries(given):
            return Refinement(self._metric.exact, self.contents.rows, task).run(terms.eligible)

    @contextmanager
    def naming_bad_queries(self, given: AnyArray) -> Iterator[None]:
        """An error about some of the queries would give a row's number among those."""
        try:
            yield
        except ValueError:
            self.finder.refuse_bad_values(self.for_storage(self.exact_queries(given)))
            raise

    def warm_up(self, k: int, ef: int) -> None:
        stored = self.contents.rows
        queries = np.ones((2, stored.dim), np.float32)
        resident = copy_on_device(self.device, queries)
        exact = [self.exact_queries(each) for each in (queries, resident)]
        self.finder.warm_up([self.for_storage(each) for each in exact])
        if stored.finer:
            resident[np.zeros(1, np.int64)]  # a further round takes some of the queries
            compile_refining(self._metric.exact, stored, exact[0])
        self.search(queries[0], k, ef, None, None, None, False)

    def _search_groups(
        self, given: AnyArray, groups: Iterable[QueryGroup], terms: Terms, progress: bool | None
    ) -> Neighbors:
        count, k = len(given) if given.ndim == 2 else 1, terms.k
        groups = iter(groups)
        first = next(groups, None)
        is_whole = first is not None and len(first.queries) == count
        if first and is_whole and not first.dropped.shape[1]:
            return self._search(
                given, terms._replace(eligible=self.eligible(first.allow, first.exclude)), progress
            )
        rows, found = np.atleast_2d(given), empty_hits(count, k)
        outer, inner = (False, progress) if is_whole else (progress, False)

        def part(group: QueryGroup) -> Part:
            some, eligible = (
                rows if is_whole else rows[group.queries],
                self.eligible(group.allow, group.exclude),
            )
            wider = terms._replace(k=k + group.dropped.shape[1], eligible=eligible)

            def store(hits: Neighbors) -> None:
                put_hits(found, group.queries, without_ids(hits, group.dropped))
                advance(len(some))

            request = None if flag("progress", inner) else self._request(self.exact_queries(some), wider)
            return Part(request, partial(self._search_alone, some, wider, inner), store)

        with (
            self.naming_bad_queries(rows),
            progress_bar(outer, "queries", count, brief=count <= MOST_QUERIES) as advance,
        ):
            answer_parts(map(part, chain([first] if first else [], groups)))
        shaped = [np.reshape(each, (*given.shape[:-1], k)) for each in found]
        return Neighbors(
            *(each if isinstance(given, np.ndarray) else copy_on_device(self.device, each) for each in shaped)
        )

    def _start_refining(self, _: Batch, requests: list[Request]) -> Iterator[Download]:
        """Refining takes two submissions, with the host between them, so all of it waits for the delivery."""
        alike = defaultdict(list)
        for request in requests:
            alike[request.terms.k, request.terms.oversample].append(request)
        return (Download(None, partial(self._refine, some)) for some in alike.values())

    def _refine(self, requests: list[Request], _: Array) -> None:
        stacked = np.frombuffer(b"".join([request.words for request in requests]), np.float32)
        terms = [request.terms for request in requests for _ in range(request.count)]

        def candidates(chosen: Array, some: AnyArray, width: int, _: bool | None) -> Neighbors:
            found = empty_hits(len(chosen), width)

            def part(place: int) -> Part:
                query, wider = (
                    self.for_storage(Rows("q", some[place : place + 1])),
                    terms[chosen[place]]._replace(k=width),
                )
                request = Request(self.finder.start, query, wider) if self.finder.is_small(1, wider) else None
                alone = partial(self.finder.find, query, wider, resident=False, progress=False)
                return Part(request, alone, partial(put_hits, found, slice(place, place + 1)))

            answer_parts(map(part, range(len(chosen))))
            return found

        totals, given = np.array([each.eligible.total for each in terms]), stacked.reshape(len(terms), -1)
        task = Task(given, terms[0].k, terms[0].oversample, False, partial(Rows, "q"), candidates, totals)
        with self.naming_bad_queries(requests[0].queries.array):
            found, unanswered = Refinement(self._metric.exact, self.contents.rows, task).rounds()
        hand_out(requests, found, np.bincount(unanswered, minlength=len(terms)))
