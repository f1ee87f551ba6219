"""Keeping daemon threads out of the runtime's C library while the interpreter ends.

Once it is ending, Python stops any other thread that asks for the GIL by unwinding its stack. A thread in
a callback would be unwound through wgpu's Rust or Dawn's C++, and one in the driver would go on using what
the process's exit frees. So just before that, threads finish the native call that they are in, and
wait for ever at the next. Until then nothing is checked, so calls pay nothing.
"""

import atexit
import os
import sys
import threading
import time
from functools import cache
from queue import SimpleQueue

from .library import runtime
from .native import is_in_call

# A driver that has hung must not keep the process alive.
_PATIENCE_SECONDS = 10
_NAP_SECONDS = 0.001

# True once the interpreter is ending. Other threads may then have stopped for good, with their locks held.
ending = False


class _LastExitHandler:
    """Stops the other threads after every `atexit` handler has run.

    It acts when `atexit` drops it, not when it is called. The call comes before the handlers that were
    registered earlier, and those may still wait for a thread's work.
    """

    def __init__(self) -> None:
        self._pid = os.getpid()

    def __call__(self) -> None:
        pass

    def __del__(self) -> None:
        # A program can also clear its handlers and carry on, so check that it is really ending.
        if os.getpid() == self._pid and not threading.main_thread().is_alive():
            _stop_other_threads()


@cache
def stop_threads_at_exit() -> None:
    atexit.register(_LastExitHandler())


def _stop_other_threads() -> None:
    global ending
    ending = True
    this_thread = threading.get_ident()
    harmless = {this_thread}

    def stop() -> None:
        if (thread := threading.get_ident()) != this_thread:
            harmless.add(thread)
            SimpleQueue[None]().get()

    runtime.call_before_each(stop)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline and any(
        is_in_call(frame) for thread, frame in sys._current_frames().items() if thread not in harmless
    ):
        time.sleep(_NAP_SECONDS)
