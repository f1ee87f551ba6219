"""Ctrl-C ends a long call, and the next call works."""

import multiprocessing
import os
import signal
import threading
import time

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import QUICK, assert_distances, assert_nearest, assert_same_index, gaussian, run_python
from wgpukernels.runtime.submit.launcher import Batch

DIM, ATTEMPTS, PATIENCE = 32, 3, 300
# The kernels that may do most of each call's work.
KERNELS = {
    "cdist": ["pairs"],
    "knn": ["prefilter", "int8_prefilter"],
    "radius_search": ["prefilter_count", "prefilter", "int8_prefilter"],
    "pairs_within": ["prefilter", "int8_prefilter"],
    "umap": ["layout"],
    "hdbscan": ["prefilter", "int8_prefilter"],
    "cdist_reduce": ["reduce_tiles"],
    "hnsw_build": ["walk"],
    "add": ["walk"],
    "hnsw_search": ["walk"],
    "nmf": ["product"],
}


def until_interrupted(call, kernels, pipe):
    """A call is long on lavapipe. It is repeated, so that no GPU can finish before the signal."""
    launch, launched = Batch.launch, []

    def launch_and_tell(batch, which, buffers, **arguments):
        pace = launch(batch, which, buffers, **arguments)
        if which.name in kernels and not launched:
            launched.append(which)
            pipe.send("compiled")
        return pace

    Batch.launch = launch_and_tell
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        while True:
            call()
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        pipe.send("interrupted")
    Batch.launch = launch


def raise_signals(presses):
    """Windows cannot send SIGINT to one process. Its Ctrl-C also runs the handler in another thread."""
    while True:
        signal.raise_signal(presses.get())


def serve(pipe, presses):
    threading.Thread(target=raise_signals, args=(presses,), daemon=True).start()
    x = gaussian(400_000, DIM)
    wide, small = x.reshape(-1, 2000), x[:60]
    graph, untouched = (wk.hnsw_build(rows, **QUICK) for rows in (x[:1000], small))
    calls = {
        "cdist": lambda: wk.cdist(wide, wide, "minkowski", p=1.5),
        "knn": lambda: wk.knn(x, x, 5),
        "radius_search": lambda: wk.radius_search(x, x, 1),
        "pairs_within": lambda: wk.pairs_within(x, 1),
        "umap": lambda: wk.umap(x[:500], n_epochs=10**7),
        "hdbscan": lambda: wk.hdbscan(x),
        "cdist_reduce": lambda: wk.cdist_reduce(x, x),
        "hnsw_build": lambda: wk.hnsw_build(x, **QUICK),
        "add": lambda: growing.add(x),
        "hnsw_search": lambda: graph.search(x, 5),
        "nmf": lambda: wk.nmf(np.abs(wide[:1000]), 32, max_iter=10**9, tol=0),
    }
    while True:
        name, growing = pipe.recv(), wk.hnsw_build(small, **QUICK)
        until_interrupted(calls[name], KERNELS[name], pipe)
        assert_distances(wk.cdist(small, small), small, small, "euclidean")
        if name == "add":
            # A fast GPU may have finished some additions, but none is left half done.
            assert len(growing) % len(x) == len(small)
            if len(growing) == len(small):
                assert_same_index(growing, untouched)
                growing.add(x[60:63])
                assert_nearest(growing.search(small, 3), small, x[:63])
        pipe.send("working")


class Child:
    def __init__(self):
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.presses = context.SimpleQueue()
        self.process = context.Process(target=serve, args=(theirs, self.presses), daemon=True)
        self.process.start()
        theirs.close()

    def expect(self, message):
        assert self.pipe.poll(PATIENCE) and self.pipe.recv() == message

    def press_ctrl_c(self):
        if os.name == "posix":
            os.kill(self.process.pid, signal.SIGINT)
        else:
            self.presses.put(signal.SIGINT)

    def stops_within_a_second(self, name):
        self.pipe.send(name)
        self.expect("compiled")
        time.sleep(0.3)
        self.press_ctrl_c()
        prompt = self.pipe.poll(1)
        if not self.pipe.poll(30):  # Python drops a KeyboardInterrupt that lands in a finaliser
            self.press_ctrl_c()
        self.expect("interrupted")
        self.expect("working")
        return prompt


@pytest.fixture(scope="module")
def child():
    child = Child()
    yield child
    child.process.kill()
    child.process.join()


@pytest.mark.parametrize("name", KERNELS)
def test_a_long_call_stops_and_the_next_works(child, name):
    """A busy machine or a compile may delay one attempt. A call that holds the signal fails them all."""
    assert any(child.stops_within_a_second(name) for _ in range(ATTEMPTS))


@pytest.mark.parametrize("copies", ["direct", "threaded", "mapped"])
@pytest.mark.slow
@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="Windows has no timer that raises a signal")
def test_a_signal_at_any_point_of_a_short_call_neither_hangs_nor_spoils_the_next(copies):
    """Threads write to a staging buffer or, if "mapped", to the kernel's own where the device allows that."""
    script = """
import faulthandler, random, signal, sys, numpy as np, wgpukernels as wk
from pytest import MonkeyPatch
from wgpukernels.runtime import host
from wgpukernels.runtime.memory import buffers, transfer
patch = MonkeyPatch().setattr  # which fails if a name is gone
if sys.argv[1] != "direct":
    patch(host, "_BYTES_PER_JOB", 16)
    patch(host, "_THREADS", 8)
    patch(transfer, "SMALL_TRANSFER_BYTES", 0)
if sys.argv[1] == "mapped":
    patch(buffers, "SMALL_TRANSFER_BYTES", 0)
faulthandler.dump_traceback_later(200, exit=True)
x = np.arange(40.0)[:, None]
calls = [lambda: wk.cdist(x, x), lambda: np.asarray(wk.pdist(wk.to_device(x))), lambda: wk.knn(x, x, 2).ids]
expected, random = [call() for call in calls], random.Random(0)
def interrupt(*_):
    global fired
    fired = True
    raise KeyboardInterrupt
signal.signal(signal.SIGALRM, interrupt)
for turn in range(600):
    fired = False
    try:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 3e-3))
        while not fired:
            calls[turn % 3]()
    except KeyboardInterrupt:
        pass
    assert (calls[turn % 3]() == expected[turn % 3]).all()
"""
    done = run_python("-c", script, copies)
    assert done.returncode == 0, done.stderr[-2000:]


def test_threads_that_outlive_an_interrupted_call_harm_nothing():
    """They are still copying to a staging buffer, and to an index's spare room on the host."""
    script = """
import faulthandler, gc, threading, numpy as np, wgpukernels as wk
from pytest import MonkeyPatch
from wgpukernels.inputs.rows import Rows
from wgpukernels.runtime import host
from wgpukernels.runtime.background import Job
faulthandler.dump_traceback_later(200, exit=True)
index, read, wait, make, go, ends = wk.FlatIndex(64), Rows.read, Job.wait, Job.__init__, threading.Event(), []
index.add(np.zeros((200_000, 64), np.float32))
index.add(np.zeros(64))
def late_read(self, rows):
    if self.count > 1 and threading.current_thread() is not threading.main_thread():
        go.wait()
    return read(self, rows)
def interrupted(job):
    if threading.current_thread() is threading.main_thread():
        raise KeyboardInterrupt
    wait(job)
def listed(job, work):
    ends.append(end := threading.Event())
    def work_and_tell():
        try:
            work()
        finally:
            end.set()
    make(job, work_and_tell)
patch = MonkeyPatch().setattr
patch(Rows, "read", late_read)
patch(Job, "wait", interrupted)
patch(Job, "__init__", listed)
patch(host, "_THREADS", 2)
try:
    index.add(np.ones((40_000, 64), np.float32))
except KeyboardInterrupt:
    gc.collect()
(added,) = index.add(np.full(64, 2))
go.set()
for end in ends:  # a job lists those that it starts before it ends
    end.wait()
print(index.get(added)[0])
"""
    done = run_python("-c", script)
    assert (done.returncode, done.stdout) == (0, "2.0\n"), done.stderr
