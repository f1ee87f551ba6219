"""`search_async`: a search that an asyncio task waits for, while its event loop goes on.

The loop only checks a small call and queues it for the thread that sends submissions. Whatever may take long
runs in the loop's executor: uploading the index, reading a filter, and any search that cannot be shared.
"""

import asyncio
import threading
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ...neighbors.results import Neighbors
from ...runtime.progress import reporting_to
from ..ids.filters import MOST_DROPPED, Filters
from ..versions import Versions
from .requests import Request

# The loop checks queries of up to this many values itself, which is quicker than waking a thread.
_MOST_VALUES_ON_LOOP = 4096

_Result = TypeVar("_Result")


async def search_async(
    index: Versions[Any],
    q: ArrayLike,
    k: int,
    ef: int,
    allow: Filters,
    exclude: Filters,
    oversample: float | None,
    progress: bool | None,
) -> Neighbors:
    searcher = index._ready_searcher() or await _in_thread(index._working_searcher)
    # Only an array can have a known route, and a server's queries often come from JSON as lists.
    if isinstance(q, list) and _is_short(q, _MOST_VALUES_ON_LOOP):
        q = searcher.contents.checked("q", q)
    # A long search checks for cancellation as it reports its progress, which `progress=False` would skip.
    arguments = q, k, ef, allow, exclude, oversample, None if progress is False else progress
    queue, device = searcher.combiner.queue_for_loop, searcher.device
    if route := searcher.known_route(*arguments):
        found: Neighbors | None = await queue(device, Request(route, np.asarray(q)))
        return found or await _in_thread(lambda: searcher.prepare(*arguments).alone())

    prepare = partial(searcher.prepare, *arguments)
    is_plain = allow is None and (exclude is None or _is_short(exclude, MOST_DROPPED))
    is_quick = is_plain and _is_short(q, _MOST_VALUES_ON_LOOP)
    request, finish, alone = prepare() if is_quick else await _in_thread(prepare)
    found = await queue(device, request) if request else None
    return finish(found) if found else await _in_thread(alone)


def _is_short(values: object, most: int) -> bool:
    """Tell whether this is an array or a flat list of at most so many numbers."""
    if type(values) is list:
        return len(values) <= most and (not values or isinstance(values[0], Real))
    return type(values) is np.ndarray and values.size <= most and values.dtype != object


async def _in_thread(work: Callable[[], _Result]) -> _Result:
    """Run work in the loop's executor. If the task is cancelled, a long search stops at its next step."""
    abandoned = threading.Event()

    def stop_if_abandoned(_: float) -> None:
        if abandoned.is_set():
            raise asyncio.CancelledError

    def run() -> _Result:
        with reporting_to(stop_if_abandoned):
            return work()

    try:
        return await asyncio.to_thread(run)
    finally:
        abandoned.set()
