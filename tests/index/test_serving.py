"""Searches from many threads share submissions, and each gets what it would alone."""

import gc
import itertools
import os
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from queue import SimpleQueue

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import (
    KINDS,
    assert_connected,
    assert_same_hits,
    cone,
    exact,
    filled,
    fingerprints,
    gaussian,
    run_python,
)
from wgpukernels.hnsw.build.insertion import Insertion
from wgpukernels.index.codecs.base import Codec
from wgpukernels.index.storage import vectors
from wgpukernels.runtime.device import current_device
from wgpukernels.runtime.memory import mapping
from wgpukernels.runtime.shaders.pipelines import PipelineCache
from wgpukernels.runtime.shaders.templates import GRID_FIELDS, kernel
from wgpukernels.runtime.submit import combining
from wgpukernels.runtime.submit.launcher import Batch

X, QUERIES = cone(3000, 20), cone(24, 20, 1)


def arriving_together(calls):
    """Give each call's future, where all of them came while the device was busy."""
    combiner, arrived = combining.combiner_of(current_device()), threading.Semaphore(0)

    class Announcing(SimpleQueue):
        """A caller waits on one of these, once its call is in the queue."""

        def get(self):
            arrived.release()
            return super().get()

    with ThreadPoolExecutor(len(calls)) as pool, combiner._turn, pytest.MonkeyPatch.context() as patch:
        patch.setattr(combining, "SimpleQueue", Announcing)
        futures = [pool.submit(call) for call in calls]
        for future in futures:
            future.add_done_callback(lambda _: arrived.release())  # some calls end with no wait
        assert all(arrived.acquire(timeout=300) for _ in calls)
    return futures


def mixed_calls(index, queries, ks=(1, 10, 25)):
    filters = [
        {},
        {"allow": index.filter(range(0, 3000, 4), range(99))},
        {"allow": range(40)},
        {"exclude": [3, 9]},
    ]
    filters.append({"allow": index.filter(exclude=range(500))})
    efs = [{"ef": ef} for ef in (60, 64, 100, 150)] if isinstance(index, wk.HNSWIndex) else [{}]
    return [
        partial(
            index.search,
            queries[n] if n % 7 else queries[n : n + 2],
            ks[n % len(ks)],
            **filters[n % 5],
            **efs[n % len(efs)],
        )
        for n in range(len(queries))
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_searches_of_any_k_ef_and_filter_share_one_submission(tune, round_trips, kind):
    tune(scanned_rows_per_place=1)
    calls = mixed_calls(filled(kind, X), QUERIES) + mixed_calls(filled("flat", X, "dot"), QUERIES[:5])
    alone = [call() for call in calls]
    round_trips.clear()
    for future, expected in zip(arriving_together(calls), alone, strict=True):
        assert_same_hits(future.result(), expected)
    assert len(round_trips) == 1


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("flat", {"metric": "cosine"}),
        ("flat", {"storage": "float64"}),
        ("flat", {"metric": "hamming"}),
        ("flat", {"storage": "int8", "refine": "float32", "metric": "dot"}),
        ("hnsw", {"metric": "cosine"}),
        ("hnsw", {"storage": "float64"}),
        ("hnsw", {"storage": "int1", "refine": "float16"}),
    ],
    ids=str,
)
def test_every_storage_gives_the_bits_of_a_lone_call(tune, int8_copy, unshared, kind, options):
    tune(scanned_rows_per_place=1, wide_walks=4)
    x, queries = (
        (fingerprints(3000, 70), fingerprints(24, 70, 1)) if "hamming" in options.values() else (X, QUERIES)
    )
    calls = mixed_calls(filled(kind, x, **options), queries)
    futures = arriving_together(calls)
    for _ in range(2):
        for future, call in zip(futures, calls, strict=True):
            assert_same_hits(future.result(), call())
        unshared()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("count", [1, 40])
def test_a_progress_bar_changes_no_pass(launches, capsys, kind, count):
    ran = []
    for progress in (False, True):
        index = filled(kind, X[:500])
        launches.clear()
        index.search(X[:count], 5, allow=range(0, 500, 2), progress=progress)
        ran.append(dict(launches))
        assert ("100%" in capsys.readouterr().err) == progress
    assert ran[0] == ran[1]


@pytest.mark.parametrize("kind", KINDS)
def test_a_small_binding_cuts_a_submission_into_several_launches(tiny, kind):
    calls = mixed_calls(filled(kind, X), QUERIES)
    for future, call in zip(arriving_together(calls), calls, strict=True):
        assert_same_hits(future.result(), call())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", [{}, {"storage": "int8", "refine": "float16"}], ids=str)
def test_bad_input_fails_only_its_caller(kind, options):
    index = filled(kind, X[:500], **options)
    queries = [*QUERIES[:5], np.stack([X[0], X[0] * np.nan]), X[0, :5], X[0].astype(np.float64) * 1e300]
    futures = arriving_together([partial(index.search, query, 5) for query in queries])
    for query, future in zip(QUERIES[:5], futures, strict=False):
        assert_same_hits(future.result(), index.search(query, 5))
    for future, message in zip(
        futures[5:], ("row 1 of q holds NaN", "must have shape", "float32"), strict=True
    ):
        assert isinstance(future.exception(), ValueError) and message in str(future.exception())


def test_if_a_shared_submission_fails_each_caller_tries_alone(monkeypatch):
    index, request = filled("hnsw", X[:500]), Batch.request

    def failing(*arguments, **options):
        if threading.current_thread().name == "wgpukernels-search":
            raise wk.DeviceError("no room")
        return request(*arguments, **options)

    monkeypatch.setattr(Batch, "request", failing)
    futures = arriving_together([partial(index.search, query, 5) for query in QUERIES])
    assert_same_hits(
        map(np.array, zip(*(each.result() for each in futures), strict=True)), index.search(QUERIES, 5)
    )


def test_a_wait_naps_between_its_polls(monkeypatch):
    """With a device that takes 200 polls and a clock that gives each 10 microseconds."""
    naps, polls, poll, clock = [], itertools.count(1), mapping.poll, itertools.count()
    current_device().wait()
    monkeypatch.setattr(mapping, "poll", lambda device: next(polls) > 200 and poll(device))
    monkeypatch.setattr(
        mapping, "time", type("time", (), {"sleep": naps.append, "perf_counter": lambda: next(clock) * 1e-5})
    )
    monkeypatch.setattr(current_device().mapper, "_spin_seconds", mapping._SPIN_SECONDS)
    Batch(current_device()).finish()
    assert len(naps) >= 200 - 1 - 2 * mapping._SPIN_SECONDS / 1e-5 >= 79


def test_a_compile_holds_up_no_other_kernel(monkeypatch):
    cache, compiling, done = (
        PipelineCache(current_device().handle, current_device().limits),
        *(threading.Event() for _ in "ab"),
    )
    ready = cache.get(kernel("runtime/tick"), GRID_FIELDS)
    slow = PipelineCache.compile
    monkeypatch.setattr(
        PipelineCache, "compile", lambda *args: compiling.set() or (done.wait(60) and slow(*args))
    )
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(cache.get, kernel("runtime/tick", again=True), GRID_FIELDS)
        compiling.wait()
        assert cache.get(kernel("runtime/tick"), GRID_FIELDS) is ready and not other.done()
        done.set()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("change", ["add", "compact"])
def test_searches_are_answered_in_the_middle_of_a_long_change(monkeypatch, kind, change):
    index, during = filled(kind, X[:900]), []
    index.remove(range(20))
    before = index.search(QUERIES[0], 5)

    def pausing(step):
        def call(*arguments, **options):
            result = step(*arguments, **options)
            during.append(pool.submit(index.search, QUERIES[0], 5).result(60))
            return result

        return call

    for owner, name in (
        (Codec, "store"),
        (vectors, "write_records"),
        (Insertion, "record"),
        (Insertion, "record_repairs"),
    ):
        monkeypatch.setattr(owner, name, pausing(getattr(owner, name)))
    with ThreadPoolExecutor(1) as pool:
        index.add(X[900:]) if change == "add" else index.compact()
    assert len(during) > (kind == "hnsw")
    for found in during:
        assert_same_hits(found, before)


@pytest.mark.parametrize(
    ("kind", "options", "turns"),
    [
        ("flat", {}, 25),
        ("hnsw", {}, 12),
        pytest.param("hnsw", {}, 50, marks=pytest.mark.slow),
        pytest.param("flat", {"storage": "int8", "refine": "float32"}, 25, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_sixteen_threads_search_while_one_adds_removes_and_saves(int8_copy, tmp_path, kind, options, turns):
    """Each answer must be that of a version which the index had during the call."""
    x, index = gaussian(400 + 20 * (turns + 1), 8), KINDS[kind](8, **options)
    index.add(x[:400])
    odd, begun, ended = index.filter(range(1, len(x), 2)), [0], [0]

    answered = threading.Semaphore(0)

    def ids_in(step):  # odd steps add 20 rows, and even ones remove the oldest 20
        return np.arange(step // 2 * 20, 400 + (step + 1) // 2 * 20)

    def change():
        for step in range(1, 2 * turns + 1):
            assert answered.acquire(timeout=120)  # so that searches run throughout, on any adapter
            begun[0] = step
            index.add(x[ids_in(step)[-20:]]) if step % 2 else index.remove(ids_in(step - 1)[:20])
            ended[0] = step
            if step % 9 == 0:
                index.save(tmp_path / "index")
                np.testing.assert_array_equal(
                    wk.load_index(tmp_path / "index").get(ids_in(step)), x[ids_in(step)]
                )

    def search(thread):
        rng, answers = np.random.default_rng(thread), 0
        while not changing.done() or not answers:
            query, k, choice = rng.standard_normal(8, np.float32), int(rng.integers(1, 12)), rng.integers(3)
            distances = exact(query[None], x, "euclidean")[0]
            exclude = distances.argsort()[: 30 * (choice == 2)]
            # A beam that holds the whole graph makes a walk exact.
            wide = {"ef": 600} if kind == "hnsw" else {}
            first = ended[0]
            found = index.search(query, k, allow=odd if choice == 1 else None, exclude=exclude, **wide)
            versions = [np.setdiff1d(ids_in(step), exclude) for step in range(first, begun[0] + 1)]
            versions = [ids[ids % 2 == 1] if choice == 1 else ids for ids in versions]
            np.testing.assert_allclose(found.distances, distances[found.ids], 1e-5)
            assert any(
                np.isin(found.ids, ids).all()
                and np.allclose(found.distances, np.sort(distances[ids])[:k], 1e-5)
                for ids in versions
            )
            answers += 1
            answered.release()
            time.sleep(0.01)  # a software adapter needs the cores
        return answers

    with ThreadPoolExecutor(17) as pool:
        changing = pool.submit(change)
        answers = sum(pool.map(search, range(16)))
        changing.result()
    assert answers >= 2 * turns and index._contents.table.count < 500
    if kind == "hnsw":
        assert_connected(index)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no interval timer")
def test_a_caller_that_is_interrupted_strands_no_other():
    script = """
import faulthandler, random, signal, threading, numpy as np, wgpukernels as wk
faulthandler.dump_traceback_later(200, exit=True)
x, random, stop = np.arange(200, dtype=np.float32)[:, None], random.Random(0), False
index = wk.FlatIndex(1)
index.add(x)
def search(row):
    assert index.search(x[row], 1).ids == row
def serve(row):
    while not stop:
        search(row)
    served.append(row)
def interrupt(*_):
    global fired
    fired = True
    raise KeyboardInterrupt
search(0)
served, threads = [], [threading.Thread(target=serve, args=(row,)) for row in range(12)]
[thread.start() for thread in threads]
signal.signal(signal.SIGALRM, interrupt)
for turn in range(200):
    fired = False
    try:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 5e-3))
        while not fired:
            search(turn)
    except KeyboardInterrupt:
        pass
    search(turn)
stop = True
[thread.join() for thread in threads]
assert len(served) == 12
"""
    done = run_python("-c", script)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", [{}, {"storage": "int8", "refine": "float16"}], ids=str)
def test_searches_and_filters_keep_no_old_version_alive(int8_copy, kind, options):
    index = filled(kind, X[:900], **options)
    calls = mixed_calls(index, QUERIES)
    [future.result() for future in arriving_together(calls)]
    old = weakref.ref(index._contents.rows.storage)
    gc.disable()
    try:
        index.compact()
        assert old() is None
    finally:
        gc.enable()
