"""Metal reports a failed command buffer as done. No call may then answer from a buffer's old contents."""

import asyncio
import itertools
import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest

import wgpukernels as wk
from tests.faults.calls import (
    CALLS,
    INDEX_CALLS,
    KINDS,
    MORE,
    X,
    assert_copy_is_the_devices,
    assert_state,
    sample_index,
    uploaded,
)
from tests.support import assert_distances, assert_same_hits, assert_same_index, gaussian
from wgpukernels.runtime.backend.native import Encoder
from wgpukernels.runtime.device import current_device
from wgpukernels.runtime.submit.ledger import LEDGER_WORDS
from wgpukernels.runtime.submit.pacing import Pace

DROPPED = partial(pytest.raises, wk.DeviceError, match="^the GPU dropped some work")


@pytest.fixture(autouse=True)
def untimed(monkeypatch):
    """Timings add submissions at moments that vary, and these tests count them."""
    monkeypatch.setattr(Pace, "wants_timing", lambda *_, **__: False)
    monkeypatch.setattr("wgpukernels.runtime.submit.launcher.SUBMISSION_SECONDS", math.inf)
    monkeypatch.setattr("wgpukernels.runtime.submit.queue.Queue.serves_others", False)
    monkeypatch.setattr("wgpukernels.runtime.submit.queue._MOST_QUEUED_SECONDS", math.inf)
    wk.synchronize()


@contextmanager
def dropping_submission(*numbers):
    """Yields a list, which gets the number of each submission that is dropped."""
    queue, submissions, dropped = current_device().handle.queue, itertools.count(), []
    submit = queue.submit

    def submit_or_drop(buffers):
        if (number := next(submissions)) in numbers:
            dropped.append(number)
        else:
            submit(buffers)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(queue, "submit", submit_or_drop)
        yield dropped


@contextmanager
def dropping_pass(number):
    """wgpu gives each pass its own command buffer, so the rest of the submission can still run."""
    begin, dispatch, passes, dropped = Encoder.begin_pass, Encoder.dispatch, itertools.count(), []

    def begin_pass(encoder, timestamps):
        begin(encoder, timestamps)
        encoder.is_dropped = next(passes) == number
        dropped.extend([number] * encoder.is_dropped)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Encoder, "begin_pass", begin_pass)
        patch.setattr(
            Encoder, "dispatch", lambda encoder, *rest: encoder.is_dropped or dispatch(encoder, *rest)
        )
        yield dropped


def despite_each(dropping, call, after_failure=lambda: None):
    """Drop each step of a call in turn, and give its result once none is left to drop."""
    for number in itertools.count():
        with dropping(number) as dropped:
            try:
                result = call()
            except wk.DeviceError as error:
                assert dropped and str(error).startswith("the GPU dropped some work")
            else:
                assert number and not dropped
                return result
        after_failure()
        wk.synchronize()


@pytest.mark.parametrize("dropping", [dropping_submission, dropping_pass])
@pytest.mark.parametrize("place", [np.asarray, wk.to_device])
@pytest.mark.parametrize("name", CALLS)
def test_every_call_reports_it_and_the_next_one_works(name, place, dropping):
    def call(x=X):
        return np.asarray(CALLS[name](place(np.abs(x))))

    expected = call()
    call(X[::-1] + 1)  # leaves other results in the pool's buffers

    def works():
        np.testing.assert_array_equal(call(), expected)

    np.testing.assert_array_equal(despite_each(dropping, call, works), expected)


@pytest.mark.parametrize("name", INDEX_CALLS)
@pytest.mark.parametrize("kind", KINDS)
def test_an_index_stays_as_it_was(kind, name):
    indexes, spared, call = [sample_index(kind)], sample_index(kind), INDEX_CALLS[name]
    before, found = spared.__getstate__(), spared.search(X[:2], 5)

    def is_as_it_was():
        assert_state(indexes[-1], before)
        np.testing.assert_array_equal(indexes[-1].search(X[:2], 5), found)
        assert_copy_is_the_devices(indexes[-1])
        if name == "add a few":  # a recovered graph has no room to change its links in place
            indexes.append(sample_index(kind))

    result = despite_each(dropping_submission, lambda: call(indexes[-1]), is_as_it_was)
    np.testing.assert_array_equal(result, call(spared))
    assert_same_index(indexes[-1], spared)


@pytest.mark.parametrize("kind", KINDS)
def test_an_index_with_no_host_copy_keeps_its_rows(kind, monkeypatch):
    monkeypatch.setenv("WGPUKERNELS_HOST_COPY", "0")
    indexes = [sample_index(kind)]

    def keeps_them():
        for index in (indexes[-1], pickle.loads(pickle.dumps(indexes[-1]))):
            assert len(index) == len(X) - 1
            np.testing.assert_array_equal(index.search(X[1:], 1).ids[:, 0], range(1, len(X)))
        indexes.append(sample_index(kind))

    despite_each(dropping_submission, lambda: indexes[-1].add(MORE[:3]), keeps_them)


@pytest.mark.parametrize("kind", KINDS)
def test_a_load_reports_it(kind):
    index = sample_index(kind)
    assert_same_index(despite_each(dropping_submission, partial(uploaded, pickle.dumps(index))), index)


def test_transfers_of_many_pieces_report_it(open_device):
    x = gaussian(1500, 1024)
    for limits in (None, {"max-storage-buffer-binding-size": 2 << 20}):  # in place, and through staging
        open_device(limits)
        np.testing.assert_array_equal(
            despite_each(dropping_submission, lambda: np.asarray(wk.normalize(x))), wk.normalize(x)
        )


def test_only_arrays_from_then_on_are_refused_and_for_good():
    before = wk.normalize(wk.to_device(X))
    wk.cdist(before, before)  # a first use would wait for its dry run
    with dropping_submission(0):
        stale = wk.cdist(before, before)
    derived = wk.normalize(stale)
    with DROPPED():
        wk.synchronize()
    wk.synchronize()
    for array in (stale, derived, stale[3]):
        for use in (np.asarray, wk.sum, wk.normalize):
            with pytest.raises(wk.DeviceError, match=r"dropped.*compute that again"):
                use(array)
    for fails in (
        partial(wk.cdist, before, before, "minkowski", p=-1),
        partial(wk.cdist, np.full(X.shape, 1e60), X, "dot"),
        partial(wk.normalize, stale),
    ):
        with pytest.raises((ValueError, wk.DeviceError)):
            fails(out=stale)
        with DROPPED():
            np.asarray(stale)
    unit = np.asarray(before)
    assert_distances(wk.cdist(before, before, out=stale), unit, unit, "euclidean")


def test_a_download_alone_is_not_answered_by_the_one_before():
    first, second = wk.to_device(X), wk.to_device(-X)
    for _ in range(2):
        np.asarray(first)
    with dropping_submission(0), DROPPED():
        np.asarray(second)
    np.testing.assert_array_equal(second, -X)


def test_a_large_stale_array_is_not_mapped_either():
    x = wk.to_device(gaussian(600, 600))
    wk.normalize(x)
    with dropping_submission(0):
        stale = wk.normalize(x)
    for _ in range(2):
        with DROPPED():
            np.asarray(stale)


@pytest.mark.parametrize("later", [LEDGER_WORDS - 1, LEDGER_WORDS, 3 * LEDGER_WORDS])
def test_it_is_found_however_much_follows(later):
    x = wk.to_device(X)
    wk.similarity_scores(x, "cosine")
    with dropping_submission(0):
        stale = wk.similarity_scores(x, "cosine")
    with DROPPED():
        for _ in range(later):
            wk.similarity_scores(x, "cosine")
        wk.synchronize()
    with DROPPED():
        np.asarray(stale)


def test_a_gpu_that_drops_everything_for_a_while():
    with dropping_submission(*range(100)):
        for _ in range(3):
            with DROPPED():
                wk.pdist(X)
    assert_distances(wk.pdist(X), X, X, "euclidean")


@pytest.mark.parametrize("reached", [False, True])
def test_ctrl_c_in_a_submission_is_not_taken_for_it(reached, monkeypatch):
    resident, queue = wk.normalize(wk.to_device(X)), current_device().handle.queue
    submit = queue.submit

    def interrupted(buffers):
        if reached:
            submit(buffers)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(queue, "submit", interrupted)
        wk.sum(resident)
    np.testing.assert_array_equal(resident, wk.normalize(X))


def test_threads_get_the_right_answer_or_the_error():
    index = sample_index("flat")
    calls = [
        lambda: wk.pdist(X),
        lambda: np.asarray(wk.normalize(wk.normalize(wk.to_device(MORE)))),
        lambda: index.search(MORE[0], 5).distances,
        lambda: wk.topk(MORE, 3)[0],
    ]
    expected = [call() for call in calls]

    def fails(number):
        try:
            np.testing.assert_array_equal(calls[number % 4](), expected[number % 4])
        except wk.DeviceError:
            return True
        return False

    with dropping_submission(*range(5, 400, 23)) as dropped, ThreadPoolExecutor(4) as pool:
        failures = sum(pool.map(fails, range(400)))
    assert dropped and 0 < failures < 400
    assert not any(map(fails, range(4)))


@pytest.mark.parametrize("kind", KINDS)
def test_a_task_whose_submission_is_dropped_searches_again(kind):
    index = sample_index(kind)
    expected = index.search(X[1], 5)
    with dropping_submission(0) as dropped:
        assert_same_hits(asyncio.run(index.search_async(X[1], 5)), expected)
    assert dropped
