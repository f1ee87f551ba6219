"""Letting the short calls of many threads share one submission.

A call that finds the device free runs at once, in its own thread. Those that arrive meanwhile queue up, and
one background thread sends all that it finds together. It never waits for more.

Python runs several times slower in a thread that has just woken, as its objects are in another core's cache.
So a caller does as little as it can, and leaves the rest to the thread that sends the calls.
"""

import os
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary

import numpy as np

from ..backend import shutdown
from ..device import Device
from ..host import Array
from ..memory.buffers import Span
from .launcher import Batch
from .profiling import is_profiling

# A submission takes no further call once it has this many.
MOST_QUERIES = 256
# This many callers take about as long to wake as a submission takes to run.
_WOKEN_PER_SUBMISSION = 8
# A caller that was interrupted wakes nobody, so the background thread waits no longer than this for the rest.
_RESCUE_SECONDS = 0.01


class Download(NamedTuple):
    """`deliver` gets a copy of the words, and sets the answers of some calls."""

    source: Span | None
    deliver: Callable[[Array], object]


class Call(Protocol):
    answer: Any  # if it stays None, the caller must do the work alone

    @property
    def count(self) -> int:
        """Of its queries."""

    @property
    def start(self) -> Callable[[Batch, list[Any]], Iterable[Download]]:
        """It is given all the calls that have it, and records their work."""


def answer_together(
    device: Device, calls: Sequence[Call], submitted: Callable[[], object] = lambda: None
) -> None:
    """Run the calls in this thread. It calls `submitted` just before it waits."""
    batch, alike = Batch(device), defaultdict(list)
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


_Queued = tuple[Device, Call, SimpleQueue[None]]


class Combiner:
    """One device's. Ctrl-C can end a caller anywhere, so none works for another, and its locks are of C."""

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._turn = threading.Lock()
        self._runner = 0  # the thread that has the turn
        self._is_awaited = False  # the turn is the background thread's, though it may not have woken yet
        self._queued: SimpleQueue[_Queued] = SimpleQueue()
        self._answered: deque[SimpleQueue[None]] = deque()  # and yet to be woken
        self._starting = threading.Lock()
        self._is_serving = False

    def answer(self, device: Device, call: Call) -> Any:
        thread = threading.get_ident()
        # A profile covers its own thread. A forked child has no other, and an exit may have stopped them.
        if is_profiling() or os.getpid() != self._pid or shutdown.ending:
            answer_together(device, [call])
        elif not (self._is_awaited or self._turn.locked()):
            with self._turn:
                try:
                    self._runner = thread
                    device.queue.note_serving(thread)
                    answer_together(device, [call])
                finally:
                    self._runner = 0
        elif self._runner != thread and (self._is_serving or self._start_serving()):
            done: SimpleQueue[None] = SimpleQueue()
            self._is_awaited = True
            self._queued.put((device, call, done))
            done.get()
            self._wake_next()
        else:  # a call within a call, as from a signal handler, must not wait for its own thread
            answer_together(device, [call])
        return call.answer

    def _start_serving(self) -> bool:
        # Some Pythons start no thread once the main one has returned.
        with self._starting, suppress(RuntimeError):
            if not self._is_serving:
                threading.Thread(target=self._serve, name="wgpukernels-search", daemon=True).start()
                self._is_serving = True
        return self._is_serving

    def _wake_next(self) -> None:
        """Each caller wakes the next. If all woke at once, they would go back to sleep on the GIL."""
        try:
            self._answered.popleft().put(None)
        except IndexError:
            return

    def _serve(self) -> None:
        while True:
            self._wake_next()
            with suppress(Empty):
                self._drain([self._queued.get(timeout=_RESCUE_SECONDS if self._answered else None)])

    def _drain(self, taken: list[_Queued]) -> None:
        device = taken[0][0]
        with self._turn:
            self._runner, device.mapper.shares_gil = threading.get_ident(), True
            while self._take_queued(taken):
                device.queue.note_serving(self._runner)
                try:
                    # Woken sooner, callers would take the GIL at each of the submission's native calls.
                    answer_together(device, [call for _, call, _ in taken], self._wake_next)
                except Exception:  # each caller now works alone, so only one that is at fault gets the error
                    self._wake_next()
                self._answered.extend([done for _, _, done in taken])
                # Where several came together more are likely, and the first should not go alone.
                self._is_awaited = len(taken) > 1
                taken.clear()
                self._let_answered_run()
            device.mapper.shares_gil = False

    def _let_answered_run(self) -> None:
        """A submission would only hold up a long line of callers, so join the line near its end."""
        if (ahead := len(self._answered) - _WOKEN_PER_SUBMISSION) > 0:
            woken: SimpleQueue[None] = SimpleQueue()
            self._answered.insert(ahead, woken)
            self._wake_next()
            with suppress(Empty):
                woken.get(timeout=_RESCUE_SECONDS)

    def _take_queued(self, taken: list[_Queued]) -> bool:
        count = sum(call.count for _, call, _ in taken)
        with suppress(Empty):
            while count < MOST_QUERIES:
                taken.append(self._queued.get_nowait())
                count += taken[-1][1].count
        return bool(taken)


_combiners: WeakKeyDictionary[Device, Combiner] = WeakKeyDictionary()


def combiner_of(device: Device) -> Combiner:
    return _combiners.get(device) or _combiners.setdefault(device, Combiner())
