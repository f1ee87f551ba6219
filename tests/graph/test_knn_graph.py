"""`knn_graph`, against float64 distances with the diagonal left out."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import wgpukernels as wk
from bench.vectors import manifold
from tests.support import far_clusters, fingerprints, gaussian, search_distances
from wgpukernels.graph import approximate


def with_copies(rows, dim):
    """More copies of one row than a list holds, and a zero row, which under cosine is far from itself."""
    x = manifold(rows, dim, 0)
    x[20:40], x[5] = x[0], 0
    return x


def share_found(found, x, metric="euclidean"):
    """Check that the graph lists other rows at their true distances, in order. Give its recall."""
    distances, ids = map(np.asarray, found)
    expected = search_distances(x, x, metric)
    np.fill_diagonal(expected, np.inf)
    listed, slack = np.take_along_axis(expected, ids, 1), 1e-5 * (metric in ("cosine", "dot"))
    assert distances.dtype == np.float32 and ids.dtype == np.int64 and ids.min() >= 0
    np.testing.assert_allclose(distances, listed, 1e-5, slack)
    assert (np.diff(distances) >= 0).all() and (np.diff(np.sort(ids)) > 0).all()
    last = np.sort(expected)[:, ids.shape[1] - 1, None]
    return np.mean(listed <= last + 2e-5 * np.abs(last) + 2 * slack)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
@pytest.mark.parametrize("form", [np.asarray, wk.to_device, sparse.csr_array])
def test_a_row_finds_its_copies_and_never_itself(form, metric):
    x = with_copies(1200, 30)
    found = wk.knn_graph(form(x), 6, metric)
    assert isinstance(found.ids, wk.DeviceArray) == (form is wk.to_device)
    assert share_found(found, x, metric) == 1
    if metric == "euclidean":
        assert np.asarray(found.ids)[[0, 21, 39]].tolist() == [
            [20, 21, 22, 23, 24, 25],
            [0, 20, 22, 23, 24, 25],
            [0, 20, 21, 22, 23, 24],
        ]


def test_many_chunks_of_wide_rows(tiny):
    x = far_clusters(1200, 12)[np.arange(1200) % 5 < 4]
    assert share_found(wk.knn_graph(x, 4), x) == 1


def test_trees(trees, launches):
    trees()
    x = with_copies(1500, 3)
    assert share_found(wk.knn_graph(x, 5), x) == 1 and launches["walk"]


def test_more_ranks_than_one_selection_holds(tiny, monkeypatch):
    monkeypatch.setattr(tiny, "limits", limits := replace(tiny.limits))
    vars(limits)["chunk_words"] = 128
    x = np.arange(80, dtype=np.float32)[:, None] % 40
    assert share_found(wk.knn_graph(x, 70), x) == 1


@pytest.mark.parametrize("exact", [True, False])
def test_too_few_rows(exact):
    distances, ids = wk.knn_graph(np.eye(2, 20), 3, "cosine", exact=exact)
    assert ids.tolist() == [[1, -1, -1], [0, -1, -1]] and distances[0].tolist() == [1, np.inf, np.inf]
    assert wk.knn_graph(np.ones((1, 20)), 1, exact=exact).ids.tolist() == [[-1]]
    assert wk.knn_graph(np.ones((0, 20)), 2, exact=exact).ids.shape == (0, 2)


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("bad", [np.nan, 1e39])
def test_bad_values_are_named(exact, bad, monkeypatch):
    monkeypatch.setattr(approximate, "_SAMPLED_ROWS", 100)
    x = gaussian(200, 20).astype(float)
    x[150:, 3] = bad
    with pytest.raises(ValueError, match=r"row 150 of x holds NaN|x holds a value of magnitude 1e\+39"):
        wk.knn_graph(x, 3, exact=exact)


@pytest.fixture
def builds(monkeypatch):
    """Give the storage of each index that is built, with a quicker build."""
    storages, build = [], approximate.hnsw_build
    monkeypatch.setattr(approximate, "_SAMPLED_ROWS", 200)
    monkeypatch.setattr(
        approximate,
        "hnsw_build",
        lambda *given, **named: (
            storages.append(named["storage"]) or build(*given, ef_construction=32, **named)
        ),
    )
    return storages


def test_through_an_index(builds):
    x = with_copies(800, 64)
    found = wk.knn_graph(x, 8, "cosine", exact=False)
    assert share_found(found, x, "cosine") >= 0.98 and builds == [np.int8]
    for same, first in zip(wk.knn_graph(wk.to_device(x), 8, "cosine", exact=False), found, strict=True):
        assert isinstance(same, wk.DeviceArray)
        np.testing.assert_array_equal(same, first)


@pytest.mark.slow
def test_rows_that_int8_blurs_get_a_finer_index(builds):
    x = np.repeat(gaussian(10, 64), 80, axis=0) * 1e4 + gaussian(800, 64, 1).astype(float)
    assert share_found(wk.knn_graph(x, 8, exact=False), x) >= 0.98 and builds == [np.int8, None]


@pytest.mark.slow
def test_through_an_index_of_bits(builds):
    x = fingerprints(600, 100)
    found = wk.knn_graph(np.packbits(x, axis=1), 5, "hamming", exact=False, packed=100)
    assert share_found(found, x, "hamming") >= 0.98 and builds == [None]


@pytest.mark.parametrize(
    ("x", "metric", "tried"),
    [
        (gaussian(210, 20), "cityblock", 0),
        (gaussian(210, 3), "euclidean", 0),
        (gaussian(200, 20), "euclidean", 0),
        (gaussian(210, 20).round(), "hamming", 1),
    ],
)
def test_rows_that_no_index_suits_are_searched_exactly(builds, x, metric, tried):
    assert share_found(wk.knn_graph(x, 4, metric, exact=False), x, metric) == 1 and len(builds) == tried


def test_rows_that_cannot_be_kept_stream_through_the_device(tiny, monkeypatch):
    x, labels = with_copies(900, 30), np.arange(900) % 4
    calls = [
        lambda: wk.knn_graph(x, 3),
        lambda: wk.pairs_within(x, 2),
        lambda: [wk.silhouette_samples(x, labels)],
    ]
    kept = [call() for call in calls]
    monkeypatch.setattr("wgpukernels.inputs.rows.keepable_words", lambda *_: 0)
    for call, expected in zip(calls, kept, strict=True):
        for got, wanted in zip(call(), expected, strict=True):
            np.testing.assert_allclose(got, wanted, 0, 1e-6)
