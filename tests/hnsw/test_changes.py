"""Adding, replacing, removing and compacting, also when that fails or other threads search."""

import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import wgpukernels as wk
from bench.vectors import manifold
from tests.support import (
    QUICK,
    assert_connected,
    assert_follows_a_dictionary,
    assert_nearest,
    assert_same_index,
    faiss_index,
    gaussian,
    hnswlib_index,
    nearest,
    recall,
)
from wgpukernels.runtime.submit.launcher import Batch
from wgpukernels.runtime.tuning.table import Tuning


@pytest.mark.parametrize(("metric", "storage"), [("euclidean", "float16"), ("dot", "float32")])
def test_random_changes_match_a_dictionary(profile, metric, storage):
    index = wk.HNSWIndex(5, metric, M=3, ef_construction=16, storage=storage)
    assert_follows_a_dictionary(index, steps=30, odds=[0.4, 0.3, 0.15, 0.15], octaves=7, id_range=300, ef=700)
    assert_connected(index)


@pytest.mark.parametrize("compacting", [False, True])
def test_recall_holds_through_ten_rounds_of_replacing_a_fifth(walk_only, compacting):
    rng, x, queries = np.random.default_rng(0), manifold(800, 24, 0), manifold(200, 24, 1)
    index = wk.hnsw_build(x, ef=24, **QUICK)
    fresh = recall(index.search(queries, 10).ids, nearest(queries, x, 10))
    for turn in range(10):
        ids = rng.permutation(800)[:160]
        x[ids] = manifold(160, 24, 2 + turn)
        index.add(x[ids], ids, replace=True)
        if compacting and turn % 3 == 0:
            index.compact()
        assert recall(index.search(queries, 10).ids, nearest(queries, x, 10)) >= fresh - 0.015
    assert_connected(index)


def test_compact_frees_memory_and_mends_the_graph(walk_only):
    x = gaussian(1024, 64)
    index = wk.hnsw_build(x, "cosine", **QUICK)
    index.add(x[0] + 1)
    roomy, before = index.nbytes, pickle.loads(pickle.dumps(index))
    index.compact()
    assert index.nbytes < 0.9 * roomy  # the room to grow is an eighth
    assert_same_index(index, before)
    np.testing.assert_array_equal(index.search(x[:20], 5), before.search(x[:20], 5))

    kept = np.flatnonzero(x[:, 0] > 1)
    index.remove(np.setdiff1d(range(1025), kept))
    index.compact()
    assert index.nbytes < 0.2 * roomy
    assert_connected(index)
    assert_nearest(index.search(x[:9], 5, ef=len(kept)), x[:9], x[kept], "cosine", kept)
    index.remove(kept)
    index.compact()
    assert index.add(x[0]).tolist() == [1025] == index.search(x[1], 1).ids.tolist()


def test_float16_halves_the_vectors():
    x = gaussian(256, 256)
    full, half = (wk.hnsw_build(x, storage=storage, **QUICK).nbytes for storage in ("float32", np.float16))
    assert full - half == x.nbytes // 2


def test_one_row_at_a_time_copies_little(walk_only, monkeypatch):
    x, copied, copy = gaussian(2100, 8), [], Batch.copy
    index = wk.hnsw_build(x[:2000], **QUICK)
    index.add(x[2000])
    monkeypatch.setattr(Batch, "copy", lambda *args: copied.append(args[1].words) or copy(*args))
    for row in x[2001:]:
        index.add(row)
    monkeypatch.setattr(Batch, "copy", copy)
    assert sum(copied) < index.nbytes // 4
    assert_connected(index)
    np.testing.assert_array_equal(index.search(x[2000:], 1).ids[:, 0], range(2000, 2100))


@pytest.mark.parametrize("source", ["faiss", "hnswlib"])
def test_an_imported_graph_grows(walk_only, source):
    x = gaussian(1500, 12)
    x[1400:] = x[:100]
    if source == "faiss":
        index = wk.HNSWIndex.from_faiss(faiss_index(x[:1000], "cosine", M=8), "cosine")
    else:
        index = wk.HNSWIndex.from_hnswlib(hnswlib_index(x[:1000], "cosine", M=8))
    assert index.add(x[1000:]).tolist() == list(range(1000, 1500))
    assert (index.search(x[1000:], 2).ids == np.arange(1000, 1500)[:, None]).any(axis=1).all()


@pytest.mark.parametrize("scanned_rows", [0, Tuning().scanned_rows_per_place], ids=["walk", "default"])
def test_allow_at_any_share(scanned_rows, tune):
    tune(scanned_rows_per_place=scanned_rows)
    x, queries = gaussian(2000, 16), gaussian(30, 16, 1)
    index = wk.hnsw_build(x, **QUICK)
    for allow in (*(np.arange(0, 2000, step) for step in (1, 2, 10, 100, 700)), np.flatnonzero(x[:, 0] > 1)):
        ids, hits = index.search(queries, 10, allow=allow).ids, min(len(allow), 10)
        assert np.isin(ids[:, :hits], allow).all() and (ids[:, hits:] == -1).all()
        least = 1 if len(allow) <= 20 else 0.95
        assert recall(ids, allow[nearest(queries, x[allow], hits)]) >= least


def test_few_rows_leave_places_missing():
    index, x = wk.hnsw_build(np.empty((0, 4))), gaussian(5, 4)
    for count in range(5):
        assert_nearest(index.search(x, 8), x, x[:count])
        index.add(x[count])
    index.remove(range(5))
    assert_nearest(index.search(x, 8), x, x[:0])


def test_a_shift_that_is_given_up_keeps_the_graph(walk_only):
    x = np.column_stack([np.full(100, 1000.0), np.arange(100) // 2])
    index = wk.hnsw_build(x, **QUICK)
    index.remove(range(0, 100, 2))
    before = index.__getstate__()["base_links"]
    assert index.get(index.add([[0.1, 1], x[0]])).tolist() == [[np.float32(0.1), 1], [1000, 0]]
    np.testing.assert_array_equal(index.search(x[::2], 1).ids[:, 0], range(1, 100, 2))
    after = index.__getstate__()["base_links"]
    assert (after[:100] == before).all(axis=1).mean() > 0.8
    assert after[1, -1] == 101 + 2**30  # its duplicate is still known


def test_tiny_rows_need_a_larger_one_in_the_index():
    index, tiny_rows = wk.hnsw_build(np.zeros((1, 4))), gaussian(9, 4) * 1e-25
    with pytest.raises(ValueError, match="too small to square"):
        index.add(tiny_rows)
    index.add(np.ones(4))
    assert len(index.add(tiny_rows)) == 9


def test_a_refused_call_changes_nothing():
    x = gaussian(300, 8)
    index, cosine = wk.hnsw_build(x[:100], storage="float16", **QUICK), wk.HNSWIndex(8, "cosine")
    before = pickle.loads(pickle.dumps(index))

    def spoilt(value):
        return np.concatenate([x, np.full((1, 8), value)])

    for call, error, message in [
        (lambda: index.add(spoilt(np.nan)), ValueError, "row 300 of x holds NaN or inf"),
        (lambda: index.add(spoilt(7e4), range(301), replace=True), ValueError, "row 300.*float16"),
        (lambda: index.add(x[:2], [500, 7]), ValueError, "id 7 already"),
        (lambda: index.add(x[:, :7]), ValueError, r"\(n, 8\), got \(300, 7\)"),
        (lambda: index.remove([3, 100]), ValueError, "no id 100"),
        (lambda: cosine.add(spoilt(1e31)), ValueError, "row 300 of x.*below 1e\\+30"),
        (lambda: cosine.add(spoilt(1e-31)), ValueError, "row 300 of x.*scale it up"),
        (lambda: wk.hnsw_build(spoilt(1e17), "dot"), ValueError, "row 300 of x.*must be below"),
        (lambda: wk.hnsw_build(x * 1e-20), ValueError, "too small"),
        (lambda: wk.hnsw_build(x[0]), ValueError, "x must be 2-D"),
        (lambda: wk.hnsw_build(x, M=1), ValueError, "M of at least 2"),
        (lambda: wk.hnsw_build(x, seed=-1), ValueError, "seed must be"),
        (lambda: wk.hnsw_build(x, storage="int3"), ValueError, "'float32' or 'float16'"),
        (lambda: wk.hnsw_build(x, m=4), TypeError, "'m'"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert_same_index(index, before)


@pytest.mark.parametrize("change", ["few rows", "few rows, no host copy", "many rows", "compact"])
@pytest.mark.parametrize("submitted", [False, True])
def test_ctrl_c_at_any_submission_leaves_the_rows_as_they_were(walk_only, change, submitted, monkeypatch):
    monkeypatch.setenv("WGPUKERNELS_HOST_COPY", "0" if "no host copy" in change else "1")
    x, submit = gaussian(330, 6), Batch._submit
    start = wk.hnsw_build(x[:150], **QUICK)
    start.remove(0)
    ids = np.arange(148, 154 if "few rows" in change else 300)

    for stop in itertools.count():
        index, calls = pickle.loads(pickle.dumps(start)), itertools.count()
        index.add(x[-1], 999)  # makes room, so that a few more rows go in place

        def interrupted(*arguments, stop=stop, calls=calls, **options):
            due = next(calls) == stop
            receipt = submit(*arguments, **options) if submitted or not due else None
            if due:
                raise KeyboardInterrupt
            return receipt

        with monkeypatch.context() as patch:
            patch.setattr(Batch, "_submit", interrupted)
            try:
                index.compact() if change == "compact" else index.add(x[ids + 2], ids, replace=True)
                break
            except KeyboardInterrupt:
                pass
        for usable in (index, pickle.loads(pickle.dumps(index))):
            assert len(usable) == 150
            np.testing.assert_array_equal(usable.search(x[1:150], 1).ids[:, 0], range(1, 150))
            usable.add(x[150:154], ids[:4], replace=True)
            np.testing.assert_array_equal(usable.search(x[150:154], 1).ids[:, 0], ids[:4])
    assert stop >= 4


def test_searching_while_another_thread_changes_the_index():
    x = gaussian(900, 8)
    index = wk.hnsw_build(x[:300], **QUICK)

    def change():
        for part in np.split(x[300:], [1, 2, 10, 30, 400, 410, 420]):
            index.remove(index.add(part)[0])
        index.compact()

    def search_meanwhile():
        while True:
            distances, ids = index.search(x[:300:10], 3)
            np.testing.assert_array_equal(ids[:, 0], range(0, 300, 10))
            np.testing.assert_allclose(distances, np.linalg.norm(x[ids] - x[:300:10, None], axis=2), 1e-5)
            assert len(pickle.loads(pickle.dumps(index))) >= 300
            if changing.done():
                return

    with ThreadPoolExecutor(3) as pool:
        changing = pool.submit(change)
        for job in (changing, pool.submit(search_meanwhile), pool.submit(search_meanwhile)):
            job.result()
    assert len(index) == 892


def test_a_search_ignores_nodes_that_were_linked_after_it_began():
    x = gaussian(420, 8)
    index = wk.hnsw_build(x[:399], **QUICK)
    index.add(x[399])
    earlier = index._contents
    index.add(x[400:])
    assert index._contents.links.base is earlier.links.base
    index._contents = earlier
    assert recall(index.search(x[400:], 5).ids, nearest(x[400:], x[:400], 5)) == 1
