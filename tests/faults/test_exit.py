"""The interpreter ends quietly while daemon threads are in calls."""

import pytest

from tests.support import run_python

LOOPS = """
import threading, numpy as np, wgpukernels as wk
x, running = np.ones((200, 16), np.float32), threading.Barrier(4)

def loop():
    np.asarray(wk.to_device(x))
    running.wait()
    while True:
        np.asarray(wk.to_device(x))
        wk.synchronize()

for _ in range(3):
    threading.Thread(target=loop, daemon=True).start()
running.wait()
"""

# Makes the race certain: a thread is in one of wgpu's callbacks when the handlers end, and finalisation
# lasts until it wants the GIL again.
IN_A_CALLBACK = """
import time
from wgpukernels.runtime.backend import native
inside = threading.Event()

class SlowStatuses(list):
    def append(self, status):
        inside.set()
        time.sleep(0.1)
        super().append(status)

def slow_statuses(self, name, value):
    object.__setattr__(self, name, SlowStatuses() if name == "_statuses" else value)

class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.3)

import sys
sys.slow = Slow()
native.MapRequest.__setattr__ = slow_statuses
inside.wait()
"""

LOCK_HELD = """
import sys, types
from wgpukernels.runtime.device import current_device
sys.modules["owner"] = types.ModuleType("owner")  # freed at exit, unlike the globals that threads hold
sys.modules["owner"].array, held = wk.to_device(x), threading.Event()

def hold():
    with current_device().buffers._lock:
        held.set()
        threading.Event().wait()

threading.Thread(target=hold, daemon=True).start()
held.wait()
"""

# Registered before the library's first use, so it runs after any handler of the library's.
LATE_HANDLER = """
import atexit

@atexit.register
def finish():
    asked.set()
    print(answers.get(timeout=60), np.asarray(wk.to_device(x)).sum())
"""
WORKER = """
import queue
asked, answers = threading.Event(), queue.Queue()

def work():
    asked.wait()
    answers.put(np.asarray(wk.to_device(x)).sum())

threading.Thread(target=work, daemon=True).start()
"""


@pytest.mark.parametrize(
    ("script", "output"),
    [
        pytest.param(LOOPS, "", id="threads loop"),
        pytest.param(LOOPS + IN_A_CALLBACK, "", id="in a callback"),
        pytest.param(LOOPS + LOCK_HELD, "", id="holding a lock"),
        pytest.param(LATE_HANDLER + LOOPS + WORKER, "3200.0 3200.0\n", id="a handler waits for a thread"),
    ],
)
def test_the_exit_is_clean(script, output):
    done = run_python("-c", script)
    assert (done.returncode, done.stdout) == (0, output), done.stderr
    assert "panic" not in done.stderr and "Traceback" not in done.stderr


def test_an_index_that_outlives_the_modules_ends_quietly():
    """Python clears the names of modules that something still holds, as `datasets` holds them all."""
    script = """
import os, sys, numpy as np, wgpukernels as wk
index = wk.FlatIndex(16)
index.add(np.ones((50, 16)))
index.search(np.ones(16), 1)
os.held = index, list(sys.modules.values())
"""
    done = run_python("-c", script)
    assert (done.returncode, done.stderr) == (0, "")
