"""Timings move the boundaries between submissions, and nothing else. The clocks here are made up."""

import random

import numpy as np
import pytest

import wgpukernels as wk
from tests.faults.calls import CALLS, X
from tests.support import QUICK, assert_same_index, far_clusters, gaussian
from wgpukernels.inputs.rows import Rows
from wgpukernels.metrics.formula import UNIT
from wgpukernels.runtime.device import current_device
from wgpukernels.runtime.submit import commands
from wgpukernels.runtime.submit.commands import Dispatch
from wgpukernels.runtime.submit.launcher import Batch
from wgpukernels.runtime.submit.pacing import SUBMISSION_SECONDS, Pace
from wgpukernels.runtime.submit.queue import MOST_QUEUED_PASSES, Queue
from wgpukernels.tiles.packing import prepare


class Clock:
    """Logs each submission's time on a device that does `rate` terms a second."""

    def __init__(self, monkeypatch, rate):
        self.rate, self.submissions = rate, []
        submit, time = Queue._submit, Queue.time

        def logged(queue, work, *rest):
            if seconds := self.seconds(work):
                self.submissions.append(seconds)
            return submit(queue, work, *rest)

        def timed(queue, command, *rest):
            time(queue, command, *rest)
            return self.seconds([command])

        monkeypatch.setattr(Queue, "_submit", logged)
        monkeypatch.setattr(Queue, "time", timed)
        monkeypatch.setattr(Queue, "serves_others", False)  # whatever an earlier test's threads did

    def seconds(self, work):
        return sum(each.size * each.unit_terms for each in work) / self.rate


@pytest.fixture
def unmeasured(monkeypatch):
    """Gives a function after which every kernel is new to the device, and is first cut to this many terms."""

    def forget(first_terms, least_units=1):
        paces, launch = {}, Dispatch.__new__

        def with_new_pace(cls, pace, *rest, **named):
            return launch(cls, paces.setdefault(pace, Pace(first_terms, least_units)), *rest, **named)

        monkeypatch.setattr(Dispatch, "__new__", with_new_pace)
        monkeypatch.setattr(current_device(), "copy_pace", Pace(first_terms, 7))

    return forget


@pytest.mark.parametrize("rate", [4e6, 4e7, 2e8])
def test_submissions_start_small_and_settle_near_the_aim(rate, unmeasured, monkeypatch):
    x = wk.to_device(gaussian(1600, 8))
    unmeasured(1 << 18)
    clock = Clock(monkeypatch, rate)
    wk.cdist(x, x, "cosine")
    assert clock.submissions[0] <= 1.01 * (1 << 18) / rate
    assert max(clock.submissions[3:]) <= 1.5 * SUBMISSION_SECONDS
    assert np.median(clock.submissions[-8:]) >= 0.5 * SUBMISSION_SECONDS


def test_a_device_that_slows_down_gets_smaller_submissions(unmeasured, monkeypatch):
    x = wk.to_device(gaussian(1600, 8))
    unmeasured(1 << 22)
    clock = Clock(monkeypatch, 1e8)
    wk.cdist(x, x, "cosine")
    clock.rate /= 5
    for _ in range(2):
        clock.submissions.clear()
        wk.cdist(x, x, "cosine")
    assert max(clock.submissions) <= 1.5 * SUBMISSION_SECONDS


def test_rows_of_another_width_are_timed_anew():
    """Short rows take far longer for each value."""
    batch = Batch(current_device())
    for dim in (2, 512, 512):
        prepare(batch, Rows("x", gaussian(3, dim)).stage(batch, range(3)), UNIT)
    short, long, again = (command.pace for command in batch._commands)
    assert short is not long is again


def test_one_slow_timing_does_not_slow_the_rest():
    pace = Pace(1 << 20, 1)
    first = pace.term_seconds
    pace.learn(1 << 20, 100.0)  # the driver compiled
    for _ in range(2):
        assert pace.wants_timing(0.05, is_first_part=False)
        pace.learn(1 << 17, first * (1 << 17))
    assert pace.term_seconds == pytest.approx(first)
    assert not pace.wants_timing(0.05, is_first_part=True)


@pytest.fixture
def cut_at_random(monkeypatch):
    """Gives a function after which every command is cut into parts of random sizes, some of them timed."""

    def begin():
        rng = random.Random(0)
        monkeypatch.setattr(commands, "MAX_GRID_SIDE", 3)
        monkeypatch.setattr("wgpukernels.runtime.submit.launcher.SUBMISSION_SECONDS", 0)
        monkeypatch.setattr(Pace, "units_within", lambda _, left, *__: rng.randint(left // 2 + 1, left))
        monkeypatch.setattr(Pace, "wants_timing", lambda *_, **__: rng.random() < 0.1)
        monkeypatch.setattr(Pace, "learn", lambda *_: None)

    return begin


LARGER = {
    "knn by a prefilter": lambda: wk.knn(gaussian(140, 27, 1), gaussian(3000, 27), 5).distances,
    "counts": lambda: wk.radius_search(gaussian(140, 9, 1), gaussian(900, 9), 2)[0],
    "rescued": lambda: wk.pdist(gaussian(200, 9) * np.float32(1e25)),
    "wide": lambda: wk.pdist(far_clusters(200, 9)),
    "sum": lambda: wk.sum(gaussian(300, 300)),
    "sum along an axis": lambda: wk.sum(gaussian(300, 300), axis=0),
    "sorted": lambda: wk.topk(gaussian(2, 9000), 3000)[1],
    "filtered": lambda: wk.filter_by_similarity(gaussian(1, 50_000)[0], 1),
    "gathered": lambda: wk.to_device(X)[np.arange(150)[::-1]],
    "nmf": lambda: wk.nmf(np.abs(gaussian(700, 150)), 9, max_iter=2).h,
}


def test_any_cuts_give_the_same_bits(cut_at_random):
    calls = [*(lambda call=call: call(np.abs(X)) for call in CALLS.values()), *LARGER.values()]
    expected = [np.asarray(call()) for call in calls]
    cut_at_random()
    for call, bits in zip(calls, expected, strict=True):
        np.testing.assert_array_equal(call(), bits)


def test_any_cuts_build_the_same_graph(cut_at_random):
    def build():
        index = wk.hnsw_build(gaussian(400, 8), **QUICK)
        for seed in (1, 2):
            index.add(gaussian(5, 8, seed))
        return index, index.search(X, 5)

    expected, found = build()
    cut_at_random()
    index, again = build()
    assert_same_index(index, expected)
    np.testing.assert_array_equal(again, found)


def test_calls_that_never_wait_stay_within_metals_command_buffers(monkeypatch):
    queue, submit, queued = current_device().queue, Queue._submit, []

    def counted(*arguments):
        queued.append(queue._ticks - queue._confirmed[0])
        return submit(*arguments)

    monkeypatch.setattr(Queue, "_submit", counted)
    x = wk.to_device(np.ones(3))
    for _ in range(3 * MOST_QUEUED_PASSES):
        wk.similarity_scores(x, "cosine")
    assert max(queued) <= MOST_QUEUED_PASSES + 1
