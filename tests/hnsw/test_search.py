"""The walk, against Faiss on the same graph and against float64."""

import dataclasses
from functools import cache

import faiss
import numpy as np
import pytest

import wgpukernels as wk
from bench.vectors import manifold
from tests.support import (
    SPACES,
    assert_close,
    assert_nearest,
    exact,
    faiss_index,
    gaussian,
    hnswlib_index,
    nearest,
    recall,
    tolerance,
)
from wgpukernels.hnsw import beam
from wgpukernels.runtime.tuning.table import Tuning


@cache
def built(rows, dim, metric="euclidean", M=16):
    x = gaussian(rows, dim)
    return x, faiss_index(x, metric, M)


def assert_sound(found, queries, x, metric="euclidean"):
    """Full rows of distinct ids with their true distances, nearest first and ties in insertion order."""
    distances, ids = map(np.asarray, found)
    assert (distances.dtype, ids.dtype) == (np.float32, np.int64)
    assert ids.min() >= 0
    assert (np.diff(np.sort(ids, axis=1), axis=1) > 0).all()
    gaps = np.diff(distances, axis=1)
    assert ((gaps > 0) | (gaps == 0) & (np.diff(ids, axis=1) > 0)).all()
    true = exact(queries, x, metric)
    allowed = tolerance(queries, x, metric, true)
    assert_close(distances, np.take_along_axis(true, ids, 1), np.take_along_axis(allowed, ids, 1))


def assert_matches_faiss(x, peer, queries, metric, k, ef):
    found = wk.hnsw_search(wk.HNSWIndex.from_faiss(peer, metric), queries, k, ef=ef)
    assert_sound(found, queries, x, metric)
    peer.hnsw.efSearch = ef
    truth = nearest(queries, x, k, metric)
    assert recall(found.ids, truth) >= recall(peer.search(queries, k)[1], truth) - 0.005
    return recall(found.ids, truth)


@pytest.mark.parametrize("metric", SPACES)
def test_recall_equals_faiss(profile, metric):
    x, peer = built(3000, 18, metric)
    for ef in (10, 64):
        assert_matches_faiss(x, peer, gaussian(300, 18, 1), metric, 10, ef)


@pytest.mark.parametrize("dim", [1, 3, 100, 128, 129, 256, 300, 784, 20_000])
def test_any_dimension(dim):
    x, peer = built(300 if dim < 1000 else 60, dim)
    assert_matches_faiss(x, peer, gaussian(20, dim, 1), "euclidean", 5, 32)


@pytest.mark.parametrize("M", [2, 5, 24, 48, 128])
def test_any_degree(defaults, M):
    x, peer = built(1500, 16, M=M)
    assert_matches_faiss(x, peer, gaussian(40, 16, 1), "euclidean", 10, 40)


@pytest.mark.parametrize(("k", "ef"), [(1, 1), (10, 65), (100, 200), (500, 16), (1024, 1024)])
def test_any_beam(defaults, k, ef):
    x, peer = built(5000, 16)
    queries = gaussian(6, 16, 1)
    found = wk.HNSWIndex.from_faiss(peer).search(queries, k, ef=ef)
    assert found.ids.shape == (6, k)
    assert_sound(found, queries, x)
    assert k == 1 or recall(found.ids, nearest(queries, x, k)) > 0.97


def test_the_widest_beam_with_the_most_links(defaults):
    x, peer = built(1500, 200, M=128)
    assert_matches_faiss(x, peer, gaussian(2, 200, 1), "euclidean", 1024, 1024)


@pytest.mark.parametrize("metric", ["cosine", "dot"])
def test_recall_rises_with_ef_past_32768_rows(metric):
    x, queries = manifold(34_000, 16, 0), manifold(100, 16, 1)
    peer = faiss_index(x, metric, M=8, ef_construction=30)
    recalls = [assert_matches_faiss(x, peer, queries, metric, 10, ef) for ef in (10, 30, 120)]
    assert recalls[0] < recalls[1] < recalls[2]
    assert recalls[2] > 0.95


def test_results_do_not_depend_on_batch_place_or_form(profile):
    index = wk.HNSWIndex.from_faiss(built(3000, 18)[1])
    queries = gaussian(1000, 18, 1)
    expected = index.search(queries, 7)
    resident = wk.to_device(queries)
    assert isinstance(index.search(resident[:1], 7).ids, wk.DeviceArray)
    for rows in (slice(None), slice(3, 40), 5, slice(0, 0)):
        for form in (resident[rows], queries[rows].astype(">f8")):
            for got, want in zip(index.search(form, 7), expected, strict=True):
                np.testing.assert_array_equal(np.asarray(got), want[rows], strict=True)


@pytest.mark.parametrize("allow", [None, range(0, 3000, 2), range(0, 3000, 300)])
def test_pausing_every_few_steps_changes_nothing(allow, tune, monkeypatch):
    tune(scanned_rows_per_place=0)
    index = wk.HNSWIndex.from_faiss(built(3000, 18)[1])
    queries = gaussian(9, 18, 1)
    expected = index.search(queries, 8, allow=allow)
    for steps in (1, 7):
        monkeypatch.setattr(beam, "steps_within_loop_budget", lambda *_, steps=steps: steps)
        np.testing.assert_array_equal(index.search(queries, 8, allow=allow), expected)


def test_one_query_a_submission(tiny, monkeypatch):
    index = wk.HNSWIndex.from_faiss(built(3000, 18)[1])
    queries = gaussian(3, 18, 1)
    expected = index.search(queries, 8)
    monkeypatch.setattr(tiny, "limits", dataclasses.replace(tiny.limits, block_terms=1))
    np.testing.assert_array_equal(index.search(queries, 8), expected)


def test_ties_are_kept_in_insertion_order():
    x = np.indices((7, 7, 7)).reshape(3, -1).T.astype(np.float32)
    found = wk.HNSWIndex.from_faiss(faiss_index(x)).search(x[::9], 20, ef=len(x))
    np.testing.assert_array_equal(found.ids, nearest(x[::9], x, 20))
    assert not found.distances[:, 0].any()


def test_duplicates_do_not_repeat_ids_or_lose_to_faiss():
    x = gaussian(2000, 16)
    x[:500] = x[0]
    peer = faiss_index(x)
    peer.hnsw.efSearch = 64
    found = wk.HNSWIndex.from_faiss(peer).search(x[499:], 10)
    assert_sound(found, x[499:], x)
    rows = np.arange(500, 2000)
    assert (found.ids[1:, 0] == rows).mean() >= (peer.search(x[500:], 1)[1][:, 0] == rows).mean() - 0.005


def test_data_far_from_the_origin():
    x = gaussian(1100, 128) + 1000
    found = wk.HNSWIndex.from_faiss(faiss_index(x)).search(x[:30], 5, ef=1024)
    np.testing.assert_array_equal(found.ids, nearest(x[:30], x, 5))


def test_missing_places_are_padded(profile):
    x = gaussian(5, 16)
    distances, ids = wk.HNSWIndex.from_faiss(faiss_index(x)).search(x, 8)
    np.testing.assert_array_equal(ids, np.pad(nearest(x, x, 5), ((0, 0), (0, 3)), constant_values=-1))
    np.testing.assert_array_equal(np.isposinf(distances), ids == -1)
    empties = (
        wk.HNSWIndex(16),
        wk.HNSWIndex.from_faiss(faiss_index(x[:0])),
        wk.HNSWIndex.from_hnswlib(hnswlib_index(x[:0])),
    )
    for empty in empties:
        assert len(empty) == 0
        np.testing.assert_array_equal(empty.search(x[0], 3), [[np.inf] * 3, [-1] * 3])


def test_a_walk_that_ends_short_is_completed_exactly(profile):
    x = gaussian(700, 16)
    peer = faiss_index(x)
    faiss.copy_array_to_vector(np.full(peer.hnsw.neighbors.size(), -1, np.int32), peer.hnsw.neighbors)
    np.testing.assert_array_equal(wk.HNSWIndex.from_faiss(peer).search(x[:9], 10).ids, nearest(x[:9], x, 10))


@pytest.mark.parametrize("scanned_rows", [0, Tuning().scanned_rows_per_place], ids=["walk", "default"])
def test_allow(profile, scanned_rows, tune):
    tune(scanned_rows_per_place=scanned_rows)
    x, peer = built(2000, 16)
    index, queries = wk.HNSWIndex.from_faiss(peer), gaussian(20, 16, 1)
    for step, least in ((100, 1), (10, 0.99), (2, 0.97)):
        ids = index.search(queries, 10, ef=32, allow=np.arange(0, 9000, step)).ids
        assert (ids % step == 0).all()
        assert recall(ids, nearest(queries, x[::step], 10) * step) >= least
    assert sorted(index.search(queries[0], 5, allow={1999, 4, 77}).ids) == [-1, -1, 4, 77, 1999]
    assert (index.search(queries, 5, allow=[]).ids == -1).all()


@pytest.mark.parametrize("metric", SPACES)
@pytest.mark.parametrize(("count", "k", "ef"), [(3, 1025, 16), (40, 5, 5000), (2, 3100, None)])
def test_past_the_beam_the_search_is_exact(profile, metric, count, k, ef):
    x, peer = built(3000, 18, metric)
    queries = gaussian(count, 18, 1)
    assert_nearest(wk.HNSWIndex.from_faiss(peer, metric).search(queries, k, ef=ef), queries, x, metric)


def test_cosine_of_zero_and_scaled_vectors():
    x = gaussian(200, 16)
    x[7] = 0
    index = wk.HNSWIndex.from_hnswlib(hnswlib_index(x, "cosine"))
    assert (index.search(np.zeros(16), 5).distances == 1).all()
    expected = index.search(x[0], 200)
    assert expected.distances[expected.ids == 7] == 1
    for scaled in (x[0] * np.float32(2.0**70), x[0] * np.float32(2.0**-80), x[0].astype(float) * 2.0**900):
        np.testing.assert_array_equal(index.search(scaled, 200), expected)


@pytest.mark.parametrize("metric", SPACES)
@pytest.mark.parametrize("place", [np.asarray, wk.to_device])
def test_nan_and_inf_queries_are_refused_by_row(tiny, metric, place):
    index = wk.HNSWIndex.from_faiss(built(3000, 18, metric)[1], metric)
    for value in (np.nan, -np.inf):
        queries = gaussian(500, 18).astype(np.float64)
        queries[487, 17] = value
        with pytest.raises(ValueError, match="row 487 of q holds NaN or inf"):
            index.search(place(queries), 3)


def test_bad_arguments():
    x, peer = built(2000, 16)
    index = wk.HNSWIndex.from_faiss(peer)
    calls = [
        (lambda: wk.hnsw_search(peer, x, 1), TypeError, "from_faiss"),
        (lambda: index.search(x[:, :3], 1), ValueError, r"\(n, 16\), got \(2000, 3\)"),
        (lambda: index.search(x[None], 1), ValueError, "q must have shape"),
        (lambda: index.search(x, 0), ValueError, "k must be at least 1"),
        (lambda: index.search(x, 2.5), TypeError, "k must be an integer"),
        (lambda: index.search(x, 1, allow=x[:, 0] > 0), TypeError, "integer ids, got dtype bool"),
        (lambda: index.search(x[0] * 1e30, 1), ValueError, "row 0 of q.*overflow"),
        (lambda: wk.pdist(index.search(wk.to_device(x[:2]), 2).ids), TypeError, "int64 ids"),
        (lambda: index.search(x, 1, allow=[[1], [2]]), ValueError, "allow must be 1-D"),
        (lambda: wk.similarity_scores(index.search(x[0], 1), "l2"), TypeError, r"\.distances"),
        (lambda: wk.HNSWIndex(4, "cityblock"), ValueError, "metric must be one of"),
        (lambda: wk.HNSWIndex(4, M=129), ValueError, "M=128"),
        (lambda: wk.HNSWIndex(10**6), ValueError, "131,072"),
    ]
    for call, error, message in calls:
        with pytest.raises(error, match=message):
            call()
