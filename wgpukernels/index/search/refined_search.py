"""Searching an index that has a finer copy: for one call, or for the requests of many threads at once."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from ...inputs.arrays import AnyArray
from ...inputs.rows import Rows
from ...neighbors.results import Neighbors
from ...runtime.host import Array
from ...runtime.submit.combining import Download
from ...runtime.submit.launcher import Batch
from .queries import QueryReader
from .refining import Refinement, Task
from .requests import Part, Request, Route, Terms, answer_parts, empty_hits, hand_out, put_hits, words_of
from .runner import Finder


class Refiner:
    def __init__(self, finder: Finder, reader: QueryReader) -> None:
        self._finder, self._reader = finder, reader
        self._refinement = partial(Refinement, finder.metric.exact, finder.stored)

    def search(self, given: AnyArray, terms: Terms, progress: bool | None) -> Neighbors:
        def candidates(_: Array, some: AnyArray, width: int, progress: bool | None) -> Neighbors:
            queries = self._reader.stored(some)
            return self._finder.find(queries, terms._replace(k=width), resident=False, progress=progress)

        totals = np.broadcast_to(terms.eligible.total, len(given) if given.ndim == 2 else 1)
        task = Task(given, terms.k, terms.oversample, progress, self._reader.exact, candidates, totals)
        with self._finder.naming_bad_queries(partial(self._reader.stored, given)):
            return self._refinement(task).run(terms.eligible)

    def start(self, _: Batch, requests: list[Request]) -> Iterator[Download]:
        """Refining takes two submissions, with the host between them, so all of it waits for the delivery."""
        alike = defaultdict(list)
        for request in requests:
            alike[request.terms.k, request.terms.oversample].append(request)
        return (Download(None, partial(self._answer, some)) for some in alike.values())

    def _answer(self, requests: list[Request], _: Array) -> None:
        terms = [request.terms for request in requests for _ in range(request.count)]
        stacked = np.frombuffer(words_of(requests), np.float32).reshape(len(terms), -1)
        totals, candidates = (
            np.array([each.eligible.total for each in terms]),
            partial(self._candidates, terms),
        )
        task = Task(stacked, terms[0].k, terms[0].oversample, False, partial(Rows, "q"), candidates, totals)
        # Only a lone request's error reaches its caller.
        with self._finder.naming_bad_queries(partial(self._reader.stored, requests[0].given)):
            found, unanswered = self._refinement(task).rounds()
        hand_out(requests, found, np.bincount(unanswered, minlength=len(terms)))

    def _candidates(
        self, terms: list[Terms], chosen: Array, some: AnyArray, width: int, _: bool | None
    ) -> Neighbors:
        finder, found = self._finder, empty_hits(len(chosen), width)

        def part(place: int) -> Part:
            given, wider = np.asarray(some)[place], terms[chosen[place]]._replace(k=width)
            query = self._reader.for_storage(Rows("q", given))
            request = Request(Route(finder.start, wider, query, np.ndarray.tobytes), given)
            alone = partial(finder.find, query, wider, resident=False, progress=False)
            return Part(
                request if finder.is_small(1, wider) else None, alone, partial(put_hits, found, place)
            )

        answer_parts(finder.stored.storage.device, map(part, range(len(chosen))))
        return found
