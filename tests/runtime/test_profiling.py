import threading
import time

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import assert_distances, gaussian
from wgpukernels.runtime import launcher, profiling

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


def test_long_submissions_and_many_of_them(timestamps, monkeypatch):
    with wk.profile() as expected:
        first = wk.nmf(np.abs(X), 3, max_iter=12, tol=0)
    monkeypatch.setattr(launcher, "MOST_TIMED", 3)
    monkeypatch.setattr(profiling, "_MOST_UNREAD", 2)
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
