"""Eight threads of mixed calls, each checked against NumPy or SciPy."""

import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import (
    QUICK,
    assert_connected,
    assert_distances,
    assert_nearest,
    exact,
    gaussian,
    nearest,
    recall,
    unit,
)

THREADS, DIM = 8, 12
INDEXES = {"flat": lambda: wk.FlatIndex(DIM), "hnsw": lambda: wk.HNSWIndex(DIM, **QUICK)}


@pytest.fixture
def in_threads():
    def run(work):
        start = threading.Barrier(THREADS)

        def together(thread):
            start.wait()
            return work(thread)

        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(together, range(THREADS)))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)  # so that threads also change places between waits
    yield run
    sys.setswitchinterval(interval)


def distances(q, x, place):
    assert_distances(wk.cdist(place(q), x), q, x, "euclidean")
    assert_distances(wk.pdist(place(x), "cosine"), x, x, "cosine")


def knn(q, x, place):
    assert_nearest(wk.knn(place(q), place(x), 5), q, x)


def radius_search(q, x, place):
    q, x = q.round(), x.round()
    offsets, _, ids = map(np.asarray, wk.radius_search(place(q), x, 3.5))
    for row, expected in enumerate(exact(q, x, "euclidean")):
        hits = np.argsort(expected, kind="stable")[: np.count_nonzero(expected <= 3.5)]
        np.testing.assert_array_equal(ids[offsets[row] : offsets[row + 1]], hits)


def selection(q, x, place):
    scores = x.reshape(-1)
    np.testing.assert_array_equal(wk.topk(place(scores), 5)[1], np.argsort(-scores, kind="stable")[:5])
    np.testing.assert_array_equal(wk.filter_by_similarity(place(scores), 1), np.flatnonzero(scores >= 1))


def scoring(q, x, place):
    np.testing.assert_allclose(wk.cosine_similarity(place(q), x), 1 - exact(q, x, "cosine"), 0, 1e-5)
    np.testing.assert_allclose(wk.normalize(place(x)), unit(x.astype(np.float64)), 1e-5)


def reductions(q, x, place):
    x = (9 * x).round()
    assert (wk.sum(place(x)), wk.max(place(x))) == (x.sum(), x.max())
    assert wk.frobenius_norm(place(x), squared=True) == (x**2).sum()


def nmf(q, x, place):
    v, w, h = (np.abs(each, dtype=np.float64) for each in (x, x[:, :3], x[:3]))
    fit = wk.nmf(place(v), 3, init=(w, h), max_iter=3, tol=0)
    for _ in range(3):
        w = w * (v @ h.T) / (w @ h @ h.T)
        h = h * (w.T @ v) / (w.T @ w @ h)
    np.testing.assert_allclose(np.asarray(fit.w) @ np.asarray(fit.h), w @ h, 1e-4)


def flat_index(q, x, place):
    index = wk.FlatIndex(DIM)
    ids = index.add(place(x))
    index.remove(ids[:9])
    assert_nearest(index.search(place(q), 5), q, x[9:], ids=ids[9:])


def hnsw_index(q, x, place):
    index = wk.hnsw_build(place(x[:60]), **QUICK)
    index.remove(range(9))
    assert_nearest(index.search(place(q), 5), q, x[9:60], ids=np.arange(9, 60))


def test_mixed_calls_get_their_own_answers(in_threads):
    checks = [distances, knn, radius_search, selection, scoring, reductions, nmf, flat_index, hnsw_index]

    def work(thread):
        random = np.random.default_rng(thread)
        jobs = list(itertools.product(checks, (np.asarray, wk.to_device)))
        for job in random.permutation(len(jobs)):
            check, place = jobs[job]
            rows = random.choice([1, 7, 40]), random.integers(60, 200)
            check(*(random.standard_normal((count, DIM), np.float32) for count in rows), place)

    in_threads(work)


@pytest.mark.parametrize("kind", INDEXES)
def test_one_index_is_searched_changed_and_saved_at_once(in_threads, kind, tmp_path):
    """A thread's rows lie far from all others, so its answers do not depend on the other threads."""
    index, path, lasting = INDEXES[kind](), tmp_path / "index", gaussian(200, DIM)
    index.add(lasting)
    # A beam that holds the whole graph makes the walk exact.
    wide = {"ef": 500} if kind == "hnsw" else {}

    def work(thread):
        rows = gaussian(24, DIM, thread + 1) + 50 * np.eye(DIM, dtype=np.float32)[thread]
        ids = 1000 * (thread + 1) + np.arange(24)
        for step in range(1, 5):
            place = wk.to_device if (step + thread) % 2 else np.asarray
            added, kept = slice(6 * step - 6, 6 * step), slice(step, 6 * step)
            index.add(place(rows[added]), ids[added])
            index.remove(ids[step - 1])
            assert_nearest(index.search(place(rows[:2]), 4, **wide), rows[:2], rows[kept], ids=ids[kept])
            assert_nearest(index.search(lasting[thread][None], 4, **wide), lasting[thread][None], lasting)
            if step == thread % 4 + 1:
                index.save(path)
                np.testing.assert_array_equal(wk.load_index(path).get(range(200)), lasting)
            if step == thread:
                index.compact()
        return rows[kept], ids[kept]

    rows, ids = map(np.concatenate, zip((lasting, np.arange(200)), *in_threads(work), strict=True))
    assert len(index) == len(ids) and list(tmp_path.iterdir()) == [path]
    np.testing.assert_array_equal(index.get(ids), rows)
    assert recall(index.search(rows, 4, **wide).ids, ids[nearest(rows, rows, 4)]) == 1
    if kind == "hnsw":
        assert_connected(index)
