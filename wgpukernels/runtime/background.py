"""Running host work on other threads.

`concurrent.futures` takes locks in Python code. A Ctrl-C can leave one held, and then this call or a later
one hangs. `SimpleQueue` is written in C, and has no such moment.
"""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

from .backend import shutdown


class Job:
    """Work that one thread may wait for."""

    def __init__(self, work: Callable[[], object]) -> None:
        self._work: Callable[[], object] | None = work
        self._error: BaseException | None = None
        self._wake: SimpleQueue[None] = SimpleQueue()

    def run(self) -> None:
        assert self._work
        try:
            self._work()
        except BaseException as error:
            self._error = error
        self._work = None
        self._wake.put(None)

    def wait(self) -> None:
        while self._work:
            self._wake.get()

    def finish(self) -> None:
        """Wait, and raise what the work raised."""
        self.wait()
        if self._error:
            raise self._error


class WorkerPool:
    """Threads that start on first use, and take jobs in order."""

    def __init__(self, size: int, name: str) -> None:
        self._size = size
        self._name = name
        self._forget_threads()
        if sys.platform != "win32":  # a forked child inherits none of the threads
            os.register_at_fork(after_in_child=self._forget_threads)

    def _forget_threads(self) -> None:
        self._started = 0
        self._jobs: SimpleQueue[Job] = SimpleQueue()

    def start(self, work: Callable[[], object]) -> Job:
        with suppress(RuntimeError):  # some Pythons start no thread once the main one has returned
            while self._started < self._size and not shutdown.ending:
                threading.Thread(target=self._serve, name=self._name, daemon=True).start()
                self._started += 1
        job = Job(work)
        if self._started and not shutdown.ending:
            self._jobs.put(job)
        else:
            job.run()
        return job

    def _serve(self) -> None:
        while True:
            self._jobs.get().run()
