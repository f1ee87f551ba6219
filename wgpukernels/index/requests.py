"""A search for a few queries on the host, in a form that can share a submission with others."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..inputs.rows import Rows
from ..neighbors.nearest import SIZE_ADVICE
from ..neighbors.results import Neighbors
from ..runtime.combining import MOST_QUERIES, Call, Download, answer, answer_together
from ..runtime.host import Array, empty_on_host
from ..runtime.launcher import Batch
from .eligible import MOST_LISTED, Eligible
from .stored import StoredRows


class Terms(NamedTuple):
    """What is asked for some queries."""

    k: int
    eligible: Eligible
    ef: int  # a flat index has none
    oversample: float | None = None


class Request(Call):
    """Its answer is `Neighbors` with a row for each query."""

    __slots__ = ("queries", "terms", "words")

    def __init__(
        self, start: "Callable[[Batch, list[Request]], Iterable[Download]]", queries: Rows, terms: Terms
    ) -> None:
        super().__init__(terms.eligible.stored.storage.device, start, queries.count)
        self.queries = queries
        self.terms = terms
        self.words = queries.read(slice(None)).tobytes()  # as they are uploaded


def most_together(stored: StoredRows) -> int:
    """Give the queries that one launch can take. Neither a beam nor hits take more room than listed rows."""
    query_words = 2 * MOST_LISTED + 8 * stored.width
    return min(stored.storage.device.limits.staging_words // query_words, MOST_QUERIES)


def in_runs(requests: list[Request], most: int) -> Iterator[tuple[list[Request], int]]:
    """Cut requests into runs of at most `most` queries, each with their number."""
    first = count = 0
    for place, request in enumerate(requests):
        if count + request.count > most:
            yield requests[first:place], count
            first, count = place, 0
        count += request.count
    if count:
        yield requests[first:], count


def hand_out(requests: list[Request], found: Neighbors, failed: Array) -> None:
    """Give each request the first hits of its rows, unless one of those has `failed`."""
    distances, ids = map(np.asarray, found)
    any_failed, first = failed.any(), 0
    for request in requests:
        rows, first = slice(first, first + request.count), first + request.count
        if not (any_failed and failed[rows].any()):
            k = request.terms.k
            request.answer = Neighbors(distances[rows, :k].copy(), ids[rows, :k].copy())


def read_results(words: Array, lists: int, k: int) -> tuple[Neighbors, Array]:
    """Give the hits and the statuses in a downloaded `ResultBuffer`."""
    hits = lists * k
    distances, ids = words[2 * hits : 3 * hits].view(np.float32), words[: 2 * hits].view(np.int64)
    return Neighbors(distances.reshape(lists, k), ids.reshape(lists, k)), words[3 * hits :]


class Part(NamedTuple):
    """Some of a call's queries. They are searched `alone` if they can be no request, or it gets no answer."""

    request: Request | None
    alone: Callable[[], Neighbors]
    store: Callable[[Neighbors], None]


def answer_parts(parts: Iterable[Part]) -> None:
    remaining = iter(parts)
    while some := list(islice(remaining, MOST_QUERIES)):
        requests = [part.request for part in some if part.request]
        if len(requests) == 1:
            answer(requests[0])
        elif requests:
            answer_together(requests)
        for request, alone, store in some:
            store((request and request.answer) or alone())


def empty_hits(queries: int, k: int) -> Neighbors:
    return Neighbors(*(empty_on_host((queries, k), dtype, SIZE_ADVICE) for dtype in (np.float32, np.int64)))


def put_hits(target: Neighbors, queries: Array | slice, hits: Neighbors) -> None:
    for whole, some in zip(target, hits, strict=True):
        np.asarray(whole)[queries] = some
