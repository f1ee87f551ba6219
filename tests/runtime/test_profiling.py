import contextvars
import threading
import time

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import assert_distances, gaussian
from wgpukernels.runtime.device import current_device
from wgpukernels.runtime.shaders.templates import kernel
from wgpukernels.runtime.submit import launcher, profiling
from wgpukernels.runtime.submit.commands import Dispatch, Resolve
from wgpukernels.runtime.submit.launcher import Batch
from wgpukernels.runtime.submit.queue import Queue

X = gaussian(300, 20)


def calls(profile):
    return {name: each.calls for name, each in profile.kernels.items()}


def test_each_kernel_is_counted_and_timed_within_the_wall_time(timestamps):
    start = time.perf_counter()
    with wk.profile() as p:
        result = wk.cdist(wk.to_device(X), X, "cosine")
    assert 0 < p.seconds < time.perf_counter() - start
    assert_distances(result, X, X, "cosine")
    assert calls(p) == {"pairs": 1, "pack": 2}
    seconds = [each.seconds for each in p.kernels.values()]
    assert seconds == sorted(seconds, reverse=True)
    assert [line.split()[0] for line in str(p).splitlines()] == ["kernel", *p.kernels]


def test_a_profile_has_its_inner_blocks_but_no_other_thread_or_later_call(timestamps):
    with wk.profile() as outer:
        wk.sum(X)
        with wk.profile() as inner:
            wk.cdist(X, X, "cosine")
        other = threading.Thread(target=wk.topk, args=(X, 3))
        other.start()
        other.join()
    wk.cdist(X, X, "cosine")
    assert calls(inner) == {"pairs": 1, "pack": 2}
    assert calls(outer) == {"reduce": 1, **calls(inner)}


def test_an_inherited_context_is_not_profiled(timestamps):
    """Free-threaded Python gives a new thread its starter's context, as asyncio gives a task."""
    profiled = []

    def work():
        profiled.append(profiling.is_profiling())
        wk.topk(X, 3)
        with wk.profile() as own:
            wk.sum(X)
        profiled.append(calls(own))

    with wk.profile() as p:
        inherited = contextvars.copy_context()
        other = threading.Thread(target=inherited.run, args=(work,))
        other.start()
        other.join()
    inherited.run(work)
    assert profiled == [False, {"reduce": 1}] * 2 and not p.kernels


def test_long_submissions_and_many_of_them(timestamps, monkeypatch):
    with wk.profile() as expected:
        first = wk.nmf(np.abs(X), 3, max_iter=12, tol=0)
    monkeypatch.setattr(launcher, "_MOST_COMMANDS", 3)
    monkeypatch.setattr(profiling, "MOST_QUEUED_PASSES", 4)
    with wk.profile() as p:
        second = wk.nmf(np.abs(X), 3, max_iter=12, tol=0)
    assert calls(p) == calls(expected)
    np.testing.assert_array_equal(first.w, second.w)


def test_an_error_ends_the_profile(timestamps):
    with pytest.raises(ValueError, match="NaN"), wk.profile():
        wk.knn([np.nan], [[0.0]], 1)
    assert profiling._active.get() is None


def test_a_device_without_timestamps_says_so(defaults):
    with pytest.raises(wk.DeviceError, match="no timestamp queries"), wk.profile():
        wk.sum(X)


def test_few_timed_passes_are_in_flight_and_stamps_are_resolved_after_them(timestamps, monkeypatch):
    """Metal allows 4,096 command buffers, and recent Macs resolve unfinished timestamps wrongly."""
    queue, submit, queued, resolved = current_device().queue, Queue._submit, [], []

    def watched(self, commands, *rest):
        if any(isinstance(command, Resolve) for command in commands):
            resolved.append(queue._ticks - queue._confirmed[0])
            assert not any(isinstance(command, Dispatch) for command in commands)
        receipt = submit(self, commands, *rest)
        queued.append(queue._ticks - queue._confirmed[0])
        return receipt

    monkeypatch.setattr(Queue, "_submit", watched)
    batch = Batch(current_device())
    buffers = {name: batch.scratch(1).buffer for name in ("distances", "scores")}
    with wk.profile() as p:
        for _ in range(3000):
            launched = kernel("neighbors/similarity", formula="1.0", threads=64)
            batch.launch(launched, buffers, groups=1, params={"source_offset": 0, "offset": 0, "count": 1})
        batch.submit()
    assert calls(p) == {"similarity": 3000}
    assert max(queued) <= 512 and set(resolved) == {0}
