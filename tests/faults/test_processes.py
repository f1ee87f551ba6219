"""A forked child is told to use spawn, and workers that are spawned work."""

import gc
import multiprocessing
import os
import pickle
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import joblib
import numpy as np
import pytest

import wgpukernels as wk
from tests.support import QUICK, assert_distances, assert_nearest, gaussian, run_python
from wgpukernels.runtime.device import current_device

X = gaussian(60, 12)
PATIENCE = 120
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere fork is missing or unsafe")


@pytest.fixture(scope="module")
def indexes():
    flat = wk.FlatIndex(12)
    flat.add(X)
    return flat, wk.hnsw_build(X, **QUICK)


def in_a_fork(call):
    """Give the outcome of a call in a forked child, as text."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def report():
        try:
            theirs.send(f"returned {call()!r}")
        except Exception as error:
            theirs.send(f"{type(error).__name__}: {error}")

    child = context.Process(target=report)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of forking with threads
        child.start()
    child.join(PATIENCE)
    status = child.exitcode
    child.kill()
    return ours.recv() if status == 0 else f"exit status {status}"


def assert_refused(calls):
    for name, call in calls.items():
        outcome = in_a_fork(call)
        assert outcome.startswith("DeviceError") and 'get_context("spawn")' in outcome, f"{name}: {outcome}"


@linux_only
def test_a_forked_child_cannot_make_new_calls(indexes, tmp_path):
    indexes[0].save(tmp_path / "index")
    pickled = pickle.dumps(indexes[1])
    assert_refused(
        {
            "devices": wk.devices,
            "use_device": lambda: wk.use_device(0),
            "synchronize": wk.synchronize,
            "to_device": lambda: wk.to_device(X),
            "pdist": lambda: wk.pdist(X),
            "hnsw_build": lambda: wk.hnsw_build(X),
            "load_index": lambda: wk.load_index(tmp_path / "index").search(X, 1),
            "unpickling": lambda: pickle.loads(pickled).add(X),
        }
    )


@linux_only
def test_a_forked_child_cannot_use_an_inherited_array():
    x, square = wk.to_device(np.abs(X)), wk.cdist(wk.to_device(X), X)
    assert_refused(
        {
            "asarray": lambda: np.asarray(x),
            "cdist": lambda: wk.cdist(x, x),
            "pdist": lambda: wk.pdist(x, "mahalanobis"),
            "squareform": lambda: wk.squareform(square),
            "knn": lambda: wk.knn(x, x, 3),
            "radius_search": lambda: wk.radius_search(x, x, 1),
            "topk": lambda: wk.topk(x, 3),
            "filter_by_similarity": lambda: wk.filter_by_similarity(x[0], 0),
            "cosine_similarity": lambda: wk.cosine_similarity(x, x),
            "similarity_scores": lambda: wk.similarity_scores(x, "cosine"),
            "normalize": lambda: wk.normalize(x),
            "sum": lambda: wk.sum(x),
            "nmf": lambda: wk.nmf(x, 2),
        }
    )


def index_calls(index):
    return {
        "search": lambda: index.search(X, 3),
        "search for one": lambda: index.search(X[0], 3),
        "filtered search": lambda: index.search(X, 3, allow=[1, 2]),
        "add": lambda: index.add(X),
        "compact": index.compact,
    }


@linux_only
def test_a_forked_child_cannot_use_an_inherited_index(indexes, tmp_path):
    for index in indexes:
        index.search(X[0], 3)  # leaves a recording for the child to inherit
        assert_refused(index_calls(index))
        assert in_a_fork(lambda index=index: (index.get(3) == X[3]).all().item()) == "returned True"
        assert_nearest(index.search(X, 3), X, X)
    assert_refused(
        {name: partial(getattr(indexes[1], name), tmp_path / "index") for name in ("save", "save_hnswlib")}
    )
    assert not os.listdir(tmp_path)


@linux_only
def test_locks_that_another_thread_held_do_not_hang_the_child(indexes):
    arrays, graph = [wk.to_device(X) for _ in range(200)], indexes[1]
    lock = current_device().buffers._lock
    with graph._changing, ThreadPoolExecutor(1) as other:
        other.submit(lock.acquire).result()
        gc.disable()  # a finaliser in this thread would wait for that lock
        try:
            assert_refused(index_calls(graph) | {"remove": lambda: graph.remove(0)})
            assert in_a_fork(arrays.clear) == "returned None"
        finally:
            other.submit(lock.release).result()
            gc.enable()


@linux_only
def test_a_child_forked_before_the_first_use_works():
    script = """
import multiprocessing, wgpukernels as wk
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(wk.pdist, ([[0], [3]],)), wk.pdist([[0], [4]]))
"""
    assert run_python("-c", script).stdout == "[3.] [4.]\n"


def work(index):
    index.add(X[:2] + 1)
    return wk.cdist(X, X), index.search(X, 3), index


def with_spawn(indexes):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(work, indexes))


def with_joblib(indexes):
    with joblib.parallel_config("loky", idle_worker_timeout=1):
        # With no threshold, the index's arrays arrive as read-only memory maps, as large ones do.
        return joblib.Parallel(2, max_nbytes=0)(joblib.delayed(work)(index) for index in indexes)


@pytest.mark.parametrize("run", [with_spawn, with_joblib])
def test_workers_take_and_return_indexes(run, indexes):
    grown = np.vstack([X, X[:2] + 1])
    for distances, found, index in run(indexes):
        assert_distances(distances, X, X, "euclidean")
        assert_nearest(found, X, grown)
        assert_nearest(index.search(X, 3), X, grown)
