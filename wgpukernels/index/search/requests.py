"""A search for a few queries on the host, in a form that can share a submission with others."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, islice
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ...inputs.arrays import AnyArray
from ...inputs.rows import Rows
from ...neighbors.nearest import SIZE_ADVICE
from ...neighbors.results import Neighbors
from ...runtime.array import copy_on_device
from ...runtime.device import Device
from ...runtime.host import Array, empty_on_host
from ...runtime.submit.combining import MOST_QUERIES, Download, answer_together, combiner_of
from ...runtime.submit.launcher import Batch
from .eligible import Eligible

_COUNT, _GIVEN = map(attrgetter, ("route.like.count", "given"))
_FORM = attrgetter("route.encode", "given.dtype", "given.shape")


class Options(NamedTuple):
    """What a search asks for, apart from its queries."""

    k: int
    eligible: Eligible
    ef: int  # a flat index has none
    oversample: float | None = None


class Route(NamedTuple):
    """All of a request but the values of its queries. Calls with like arguments can use one route."""

    start: "Callable[[Batch, list[Request]], Iterable[Download]]"
    options: Options
    like: Rows  # queries of the same shape and encoding
    encode: Callable[[Array], bytes] | None  # gives queries as they are uploaded, if that changes them


class Request:
    """One shared search. Its `answer` stays None if the caller must search alone."""

    __slots__ = ("answer", "given", "route")

    def __init__(self, route: Route, given: Array) -> None:
        self.route = route
        self.given = given
        self.answer: Neighbors | None = None

    start = property(attrgetter("route.start"))
    count = property(_COUNT)
    options = property(attrgetter("route.options"))


def words_of(requests: list[Request]) -> bytes:
    """Give the requests' queries, end to end, as they are uploaded."""
    parts: list[bytes] = []
    for (encode, *_), alike in groupby(requests, _FORM):
        given = list(map(_GIVEN, alike))
        # Converting a query costs far more than copying it, so those of one form are converted together.
        parts += [encode(np.vstack(given))] if encode else map(np.ndarray.tobytes, given)
    return b"".join(parts)


def count_of(requests: list[Request]) -> int:
    """Give the number of the requests' queries."""
    return sum(map(_COUNT, requests))


def in_runs(requests: list[Request], most: int) -> Iterator[tuple[list[Request], int]]:
    """Cut requests into runs of at most `most` queries, each with their number."""
    if 0 < (total := count_of(requests)) <= most:  # the usual case, with no Python for each request
        yield requests, total
        return
    first = count = 0
    for place, request in enumerate(requests):
        if count + request.count > most:
            yield requests[first:place], count
            first, count = place, 0
        count += request.count
    if count:
        yield requests[first:], count


def hand_out(requests: list[Request], found: Neighbors, failed: Array) -> None:
    """Answer each request from its rows of `found`, unless one of its queries has `failed`."""
    distances, ids = map(np.asarray, found)
    any_failed, first = np.count_nonzero(failed), 0
    for request in requests:
        route, row = request.route, first
        first += route.like.count
        if not (any_failed and failed[row:first].any()):
            hits = row if request.given.ndim == 1 else slice(row, first), slice(route.options.k)
            request.answer = Neighbors(distances[hits].copy(), ids[hits].copy())


def read_results(words: Array, lists: int, k: int) -> tuple[Neighbors, Array]:
    """Give the hits and the statuses in a downloaded `ResultBuffer`."""
    hits = lists * k
    distances, ids = words[2 * hits : 3 * hits].view(np.float32), words[: 2 * hits].view(np.int64)
    return Neighbors(distances.reshape(lists, k), ids.reshape(lists, k)), words[3 * hits :]


class Subsearch(NamedTuple):
    """Some of a call's queries. They are searched `alone` unless their request gets an answer."""

    request: Request | None
    alone: Callable[[], Neighbors]
    store: Callable[[Neighbors], None]


def answer_all(device: Device, subsearches: Iterable[Subsearch]) -> None:
    """Answer the searches that one call was cut into, in as few submissions as they fit."""
    remaining = iter(subsearches)
    while some := list(islice(remaining, MOST_QUERIES)):
        requests = [each.request for each in some if each.request]
        if len(requests) == 1:
            combiner_of(device).answer(device, requests[0])
        elif requests:
            answer_together(device, requests)
        for request, alone, store in some:
            store((request and request.answer) or alone())


def empty_hits(queries: int, k: int) -> Neighbors:
    return Neighbors(*(empty_on_host((queries, k), dtype, SIZE_ADVICE) for dtype in (np.float32, np.int64)))


def put_hits(target: Neighbors, queries: Array | int, hits: Neighbors) -> None:
    for whole, some in zip(target, hits, strict=True):
        np.asarray(whole)[queries] = some


def shaped_like(given: AnyArray, found: Neighbors, device: Device | None) -> Neighbors:
    """Give hits in the shape that the queries came in: on `device`, or with None on the host."""
    distances, ids = (np.asarray(each if given.ndim == 2 else each[0]) for each in found)
    if not device:
        return Neighbors(distances, ids)
    return Neighbors(copy_on_device(device, distances), copy_on_device(device, ids))
