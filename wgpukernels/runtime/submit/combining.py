"""Letting the short calls of many threads and asyncio tasks share one submission.

A call that finds the device free runs at once, in its own thread. Those that arrive meanwhile queue up, and
one background thread sends all that it finds together. It never waits for more. A task's call always queues
up, and its event loop is woken once for all of its tasks in a submission.

Python runs several times slower in a thread that has just woken, as its objects are in another core's cache.
So a caller does as little as it can, and leaves the rest to the thread that sends the calls.
"""

import asyncio
import os
import sys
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

# A submission takes no further call once it has this many queries.
MOST_QUERIES = 256
# This many callers take about as long to wake as a submission takes to run.
_WOKEN_PER_SUBMISSION = 8
# How long the background thread waits before it wakes the next caller itself. Normally each caller wakes the
# next, but one that was interrupted does not.
_RESCUE_SECONDS = 0.01


class Download(NamedTuple):
    """Words to download for some calls. `deliver` gets a copy of them, and sets those calls' answers."""

    source: Span | None
    deliver: Callable[[Array], object]


class Call(Protocol):
    """A short piece of work that can share a submission with others."""

    answer: Any  # if it stays None, the caller must do the work alone

    @property
    def count(self) -> int:
        """The number of its queries."""

    @property
    def start(self) -> Callable[[Batch, list[Any]], Iterable[Download]]:
        """The function that records its work. Calls that have the same one are passed to it together."""


def answer_together(
    device: Device, calls: Sequence[Call], submitted: Callable[[], object] = lambda: None
) -> None:
    """Run the calls as one batch, in this thread, and set their answers.

    `submitted` is called once the work is sent, just before the wait for it.
    """
    batch, alike = Batch(device), defaultdict(list)
    for call in calls:
        alike[call.start].append(call)
    downloads = [each for start, some in alike.items() for each in start(batch, some)]
    sources = [source for source, _ in downloads if source]
    receipt = batch.request(*sources) if sources else None
    submitted()
    words = device.queue.collect(receipt) if receipt else np.empty(0, np.uint32)
    for source, deliver in downloads:
        size = source.words if source else 0
        deliver(words[:size])
        words = words[size:]


# A thread waits on a queue, and a task on a future.
_Queued = tuple[Device, Call, SimpleQueue[None] | asyncio.Future[Any]]
_Awaited = list[tuple[asyncio.Future[Any], Any]]


def _is_cancelled(waiter: object) -> bool:
    return isinstance(waiter, asyncio.Future) and waiter.cancelled()


def _resolve(answers: _Awaited) -> None:
    for future, answer in answers:
        if not future.cancelled():
            future.set_result(answer)


class Combiner:
    """Batches the calls that several threads make on one device at the same time.

    Ctrl-C can end a caller at any point. So only the background thread runs other threads' work, and an
    interrupt strands nobody. For the same reason its locks and queues are those written in C.
    """

    def __init__(self) -> None:
        self.is_inherited = False  # by a forked child, which has no background thread
        self._turn = threading.Lock()
        self._runner = 0  # the thread that has the turn
        self._queued: SimpleQueue[_Queued] = SimpleQueue()
        self._answered: deque[SimpleQueue[None]] = deque()  # callers whose answers are ready, to be woken
        self._starting = threading.Lock()
        self._is_serving = False

    def answer(self, device: Device, call: Call) -> Any:
        thread = threading.get_ident()
        # Run alone under a profile, which covers only its own thread, and where the background thread cannot
        # help: a forked child has none, and an exit may have stopped it.
        if is_profiling() or self.is_inherited or shutdown.ending:
            answer_together(device, [call])
        elif self._queued.empty() and not self._turn.locked():
            with self._turn:
                try:
                    self._runner = thread
                    device.queue.note_serving(thread)
                    answer_together(device, [call])
                finally:
                    self._runner = 0
        elif self._runner != thread and (self._is_serving or self._start_serving()):
            done: SimpleQueue[None] = SimpleQueue()
            self._queued.put((device, call, done))
            done.get()
            self._wake_next()
        else:  # a call within a call, as from a signal handler, must not wait for its own thread
            answer_together(device, [call])
        return call.answer

    def queue_for_loop(self, device: Device, call: Call) -> asyncio.Future[Any]:
        """Queue a task's call without waiting, and give a future of its answer."""
        future = asyncio.get_running_loop().create_future()
        if not (self.is_inherited or shutdown.ending) and (self._is_serving or self._start_serving()):
            self._queued.put((device, call, future))
        else:
            future.set_result(None)
        return future

    def _start_serving(self) -> bool:
        # Some Pythons start no thread once the main one has returned.
        with self._starting, suppress(RuntimeError):
            if not self._is_serving:
                threading.Thread(target=self._serve, name="wgpukernels-search", daemon=True).start()
                self._is_serving = True
        return self._is_serving

    def _wake_next(self) -> None:
        """Wake one caller whose answer is ready, which will then wake the next.

        If all woke at once, they would only go back to sleep waiting for the GIL.
        """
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
            self._runner = threading.get_ident()
            while self._take_queued(taken):
                device.queue.note_serving(self._runner)
                wanted = [call for _, call, waiter in taken if not _is_cancelled(waiter)]
                try:
                    # Earlier callers are woken only once this is submitted. Any sooner, they would take the
                    # GIL at each of the submission's native calls.
                    answer_together(device, wanted, self._wake_next)
                except Exception:  # each caller now works alone, so only one that is at fault gets the error
                    self._wake_next()
                self._hand_back(taken)
                del taken[:], wanted[:]
                self._let_answered_run()

    def _hand_back(self, taken: list[_Queued]) -> None:
        """Wake each event loop with its tasks' answers, and line up the threads to be woken."""
        by_loop: dict[asyncio.AbstractEventLoop, _Awaited] = defaultdict(list)
        for _, call, waiter in taken:
            if isinstance(waiter, asyncio.Future):
                by_loop[waiter.get_loop()].append((waiter, call.answer))
            else:
                self._answered.append(waiter)
        for loop, answers in by_loop.items():
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(_resolve, answers)

    def _let_answered_run(self) -> None:
        """If many callers are still to be woken, sleep until only a few are left.

        Preparing another submission now would only hold them up.
        """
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


def _note_fork() -> None:
    for combiner in _combiners.values():
        combiner.is_inherited = True


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_note_fork)


def combiner_of(device: Device) -> Combiner:
    return _combiners.get(device) or _combiners.setdefault(device, Combiner())
