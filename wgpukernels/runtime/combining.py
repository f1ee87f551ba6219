"""Letting the short calls of many threads share one submission.

A call that finds the device free runs at once, in its own thread. Those that arrive meanwhile queue up, and
one background thread sends all that it finds together. It never waits for more.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from . import shutdown
from .buffers import Span
from .device import Device, check_process
from .host import Array
from .launcher import Batch
from .profiling import is_profiling

# A submission takes no further call once it has this many.
MOST_QUERIES = 256


class Download(NamedTuple):
    """`deliver` gets a copy of the words, and sets the answers of some calls."""

    source: Span | None
    deliver: Callable[[Array], object]


class Call:
    """Calls with the same `start` are handed to it together, and it records their work."""

    __slots__ = ("answer", "count", "device", "start")

    def __init__(
        self, device: Device, start: Callable[[Batch, list[Any]], Iterable[Download]], count: int
    ) -> None:
        self.device = device
        self.start = start
        self.count = count  # of its queries
        self.answer: Any = None  # if it stays None, the caller must do the work alone


def answer_together(calls: Sequence[Call], submitted: Callable[[], object] = lambda: None) -> None:
    """Run calls of one device in this thread. It calls `submitted` just before it waits."""
    device, alike = calls[0].device, defaultdict(list)
    batch = Batch(device)
    for call in calls:
        alike[call.start].append(call)
    downloads = [each for start, some in alike.items() for each in start(batch, some)]
    sources = [source for source, _ in downloads if source]
    receipt = batch.request(*sources) if sources else None
    submitted()
    words = device.queue.receive(receipt).copy() if receipt else np.empty(0, np.uint32)
    if receipt:
        device.mapper.unmap(receipt.staging.buffer)
    for source, deliver in downloads:
        size = source.words if source else 0
        deliver(words[:size])
        words = words[size:]


class _Combiner:
    """Ctrl-C can end a caller anywhere. So a caller never works for another, and takes only locks of C."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._runner = 0  # the last thread that had the turn
        self._queued: SimpleQueue[tuple[Call, SimpleQueue[None]]] = SimpleQueue()
        self._is_serving = False

    def run(self, call: Call) -> None:
        thread = threading.get_ident()
        if not self._turn.locked():
            with self._turn:
                self._runner = thread
                call.device.queue.note_serving(thread)
                answer_together([call])
        elif self._runner != thread and self._has_server():
            done: SimpleQueue[None] = SimpleQueue()
            self._queued.put((call, done))
            done.get()
        else:  # a call within a call, as from a signal handler, must not wait for its own thread
            answer_together([call])

    def _has_server(self) -> bool:
        if not self._is_serving:
            # Some Pythons start no thread once the main one has returned.
            with _starting, suppress(RuntimeError):
                if not self._is_serving:
                    threading.Thread(target=self._serve, name="wgpukernels-search", daemon=True).start()
                    self._is_serving = True
        return self._is_serving

    def _serve(self) -> None:
        while True:
            self._drain([self._queued.get()])

    def _drain(self, taken: list[tuple[Call, SimpleQueue[None]]]) -> None:
        answered: list[SimpleQueue[None]] = []

        def wake() -> None:
            while answered:
                answered.pop().put(None)

        with self._turn:
            self._runner = threading.get_ident()
            while self._take_queued(taken):
                calls = [call for call, _ in taken]
                calls[0].device.queue.note_serving(self._runner)
                # Each caller then works alone, and so only one that is at fault gets the error.
                with suppress(Exception):
                    # Woken sooner, callers would take the GIL at each of the submission's native calls.
                    answer_together(calls, wake)
                wake()
                answered[:], taken[:] = [done for _, done in reversed(taken)], []
        wake()

    def _take_queued(self, taken: list[tuple[Call, SimpleQueue[None]]]) -> bool:
        count = sum(call.count for call, _ in taken)
        with suppress(Empty):
            while count < MOST_QUERIES:
                taken.append(self._queued.get_nowait())
                count += taken[-1][0].count
        return bool(taken)


_starting = threading.Lock()
_combiners: WeakKeyDictionary[Device, _Combiner] = WeakKeyDictionary()


def answer(call: Call) -> Any:
    """Give a call's answer, from a submission that it shares with the calls that arrive with it."""
    check_process()
    if is_profiling() or shutdown.ending:  # a profile covers its own thread
        answer_together([call])
    else:
        (_combiners.get(call.device) or _combiners.setdefault(call.device, _Combiner())).run(call)
    return call.answer
