"""Indexes that keep their rows as given."""

import pickle

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import (
    QUICK,
    assert_close,
    assert_connected,
    assert_nearest,
    exact,
    far_clusters,
    nearest,
    recall,
    sites,
    tolerance,
    unix_times,
)


def build(kind, x, metric="euclidean", storage="float64"):
    index = kind(x.shape[1], metric, storage=storage, **QUICK if kind is wk.HNSWIndex else {})
    index.add(x)
    return index


def assert_true_distances(found, queries, x, metric="euclidean"):
    expected = exact(queries, x, metric)
    allowed = tolerance(queries, x, metric, expected)
    assert_close(found.distances, *(np.take_along_axis(each, found.ids, 1) for each in (expected, allowed)))


def test_a_flat_index_is_exact_through_its_changes(profile, tmp_path):
    x = sites()
    index = build(wk.FlatIndex, x[:700])
    index.add(x[700:])
    assert_nearest(index.search(x[::7], 5), x[::7], x)
    assert_nearest([each[None] for each in index.search(x[800], 5)], x[800:801], x)
    kept = np.arange(0, len(x), 3)
    assert_nearest(index.search(x[:9], 5, allow=kept), x[:9], x[kept], ids=kept)
    index.remove(np.setdiff1d(range(len(x)), kept))
    index.compact()
    index.save(tmp_path / "sites.npz")
    loaded = wk.load_index(tmp_path / "sites.npz")
    assert loaded.storage == "float64"
    np.testing.assert_array_equal(loaded.get(kept), x[kept], strict=True)
    assert_nearest(loaded.search(x[:9], 5), x[:9], x[kept], ids=kept)


@pytest.mark.parametrize("x", [sites(), far_clusters(600, 70)], ids=["sites", "long rows"])
def test_a_graph_links_and_finds_rows_that_float32_would_merge(walk_only, x):
    index = build(wk.HNSWIndex, x[:-5])
    index.add(x[-5:])
    assert_connected(index)
    queries = x[np.arange(len(x)) % 5 > 0][::7]
    found = pickle.loads(pickle.dumps(index)).search(queries, 5)
    assert recall(found.ids, nearest(queries, x, 5)) > 0.97
    assert_true_distances(found, queries, x)
    np.testing.assert_array_equal(index.get(range(len(x))), x, strict=True)


@pytest.mark.parametrize("kind", [wk.FlatIndex, wk.HNSWIndex])
def test_cosine_and_resident_arguments(kind):
    x = np.random.default_rng(0).standard_normal((300, 7))
    index = build(kind, x[:200], "cosine")
    x[200:] = np.float32(x[200:])
    index.add(wk.to_device(x[200:]))
    found = index.search(wk.to_device(x[200:]), 3)
    assert isinstance(found.ids, wk.DeviceArray)
    assert_nearest(found, x[200:], x, "cosine")
    np.testing.assert_array_equal(index.get(range(300)), x)


def test_rows_come_back_whole_with_no_copy_on_the_host(monkeypatch):
    monkeypatch.setenv("WGPUKERNELS_HOST_COPY", "0")
    x = far_clusters(50, 7)
    np.testing.assert_array_equal(build(wk.FlatIndex, x).get([3, 40, 8]), x[[3, 40, 8]])


def test_values_that_no_distance_could_hold_are_refused():
    index = build(wk.FlatIndex, sites()[:5])
    for bad, message in ((np.nan, "row 1 of x holds NaN"), (1e39, r"x holds a value of magnitude 1e\+39")):
        with pytest.raises(ValueError, match=message):
            index.add([[0, 0], [0, bad]])
    assert len(index) == 5


def test_export_refuses_rows_that_it_would_blur():
    with pytest.raises(ValueError, match="float32 cannot keep them apart"):
        build(wk.HNSWIndex, sites()[:700] + 1e9).to_faiss()
    x = sites()[:700] - sites()[0]
    np.testing.assert_array_equal(build(wk.HNSWIndex, x).to_faiss().reconstruct_n(), np.float32(x))


@pytest.mark.parametrize("storage", [None, "float64"])
def test_a_query_does_not_depend_on_its_batch(storage):
    x, queries = unix_times()
    index = build(wk.FlatIndex, x, storage=storage)
    together = index.search(queries, 1)
    np.testing.assert_array_equal(together.ids[:20], nearest(queries[:20], x, 1))
    np.testing.assert_array_equal(together.distances, [index.search(each, 1).distances for each in queries])


@pytest.mark.parametrize("kind", [wk.FlatIndex, wk.HNSWIndex])
def test_nanoseconds_keep_their_last_digit(kind):
    x = 1_700_000_000_123_456_789 + np.arange(0, 1000, 10)[:, None]
    found = pickle.loads(pickle.dumps(build(kind, x))).search(x + 1, 1)
    assert (found.distances == 1).all() and found.ids.ravel().tolist() == list(range(100))


def test_a_later_row_far_from_a_large_offset_is_not_rounded():
    x = np.vstack([1e18 + np.arange(40)[:, None] * 1024, [[0.1], [0.2]]])
    index = build(wk.FlatIndex, x[:40])
    index.add(x[40:])
    np.testing.assert_array_equal(index.get(range(42)), x)
    assert_nearest(index.search(x + 0.01, 2), x + 0.01, x)
