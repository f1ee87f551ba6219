"""Searches that k-d trees prune give what a scan gives, to the bit."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.spatial import cKDTree

import wgpukernels as wk
from tests.support import (
    assert_nearest,
    assert_same_hits,
    assert_within,
    far_clusters,
    filled,
    gaussian,
    sites,
)
from wgpukernels.integrations.sklearn import NearestNeighbors

X = gaussian(3001, 3)
RNG = np.random.default_rng(0)
SCANS = {"prefilter", "prefilter_count", "stream_pairs", "stream_count"}


def assert_only_walked(launches):
    assert launches["walk"] and not SCANS & set(launches)


@pytest.fixture
def compare(trees, tune, launches):
    """Give a function that checks searches against the same with no trees, and gives their results."""

    def run(*searches, only_walks=True):
        trees(tree_dim=16)
        launches.clear()
        found = [search() for search in searches]
        assert launches["walk"]
        if only_walks:
            assert_only_walked(launches)
        tune(tree_dim=0)
        for hits, search in zip(found, searches, strict=True):
            assert_same_hits(hits, search())
        return found

    return run


def searches(q, x, k, radius, *metric, **options):
    return (
        lambda: wk.knn(q, x, k, *metric, **options),
        lambda: wk.radius_search(q, x, radius, *metric, **options),
    )


def test_any_size_of_buffer_gives_the_same(profile, compare):
    nearest, within = compare(*searches(X[:300], X, 9, 0.3))
    assert_nearest(nearest, X[:300], X)
    assert_within(within, X[:300], X, 0.3)


@pytest.mark.parametrize(
    ("dim", "dtype", "metric", "options"),
    [
        (1, "f4", "cityblock", {}),
        (2, "f8", "chebyshev", {"w": [1, 2]}),
        (5, "f4", "sqeuclidean", {"w": [1, 300, 0, 0.01, 2]}),
        (2, "f4", "minkowski", {"p": 0.5}),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                (4, "f8", "minkowski", {"p": 3}),
                (3, "f4", "seuclidean", {}),
                (3, "f8", "mahalanobis", {}),
                (16, "f4", "euclidean", {}),
                (9, "f8", "euclidean", {}),
            ]
        ),
    ],
)
def test_the_minkowski_family(compare, dim, dtype, metric, options):
    x = (np.random.default_rng(dim).standard_normal((1000, dim)) * 0.5 ** np.arange(dim)).astype(dtype)
    q = x[:20] * 1.25
    radius = float(np.median(wk.knn(q, x, 8, metric, **options).distances[:, -1]))
    nearest, _ = compare(*searches(q, x, 5, radius, metric, **options))
    assert_nearest(nearest, q, x, metric, **options)


HARD = {
    "all equal": np.ones((20_000, 3), np.float32),
    "five places": gaussian(5, 3)[RNG.integers(5, size=20_000)],
    "a line": np.outer(RNG.random(20_000), [1, 2, 3]).astype(np.float32),
    "a grid in order": np.indices((32, 32, 16), np.float32).reshape(3, -1).T,
    "far clusters": far_clusters(20_000, 3),
    "outliers": np.vstack([[[-1e30] * 3], RNG.random((20_000, 3)), [[1e15, 0, 0]]]),
    "times": (2**60 + RNG.integers(10**5, size=(20_000, 3))),
    "tiny": gaussian(20_000, 3) * np.float32(1e-30),
    "huge": gaussian(20_000, 3) * np.float32(1e30),
}


@pytest.mark.parametrize("name", HARD)
def test_hard_data_takes_few_steps(trees, tune, launches, name):
    """A query that visits over a sixteenth of the rows is given up, and would be scanned for."""
    x = HARD[name]
    q = np.vstack([x[7::997], x[11::997] + x.dtype.type(name in ("all equal", "five places", "times"))])
    trees(tree_rows_per_step=16)
    found = wk.knn(q, x, 7)
    assert_only_walked(launches)
    tune(tree_dim=0)
    assert_same_hits(found, wk.knn(q, x, 7))


def test_map_coordinates_keep_their_precision(compare):
    x = sites()
    nearest, (offsets, _, _) = compare(*searches(x, x, 5, 1.5))
    tree = cKDTree(x)
    np.testing.assert_array_equal(nearest.ids, tree.query(x, 5)[1])
    np.testing.assert_array_equal(np.diff(offsets), tree.query_ball_point(x, 1.5, return_length=True))


@pytest.mark.parametrize(("rows", "k"), [(1, 3), (2, 2), (17, 40), (33, 1), (3001, 60)])
def test_any_shape(compare, rows, k):
    assert_nearest(compare(*searches(X[:5], X[:rows], k, 0.5))[0], X[:5], X[:rows])


@pytest.mark.parametrize("radius", [-1, 0, 2, np.inf])
def test_a_radius_includes_its_boundary(compare, radius):
    x = (X[:600] * 3).round()
    (hits,) = compare(lambda: wk.radius_search(x[:50], x, radius))
    squares = ((x[:50, None] - x) ** 2).sum(-1)
    np.testing.assert_array_equal(np.diff(hits[0]), (squares <= radius * abs(radius)).sum(axis=1))


@pytest.mark.parametrize("place", [np.asarray, wk.to_device])
def test_queries_that_are_given_up_are_scanned(compare, launches, place):
    """From the middle of a sphere no box can be skipped, and a crowd has more hits than a thread sorts."""
    x = np.vstack([X / np.linalg.norm(X, axis=1, keepdims=True)] * 3 + [X[:2500] / 100 + 5])
    q = np.vstack([x[:60], np.zeros((2, 3), np.float32), x[-2:]])
    found = compare(*searches(place(q), place(x), 4, 0.2), only_walks=False)
    assert isinstance(found[1][2], type(place(q))) and np.diff(found[1][0])[-1] == 2500
    assert_nearest(found[0], q, x)


def test_a_trial_drops_trees_that_do_not_prune(trees, launches):
    x = gaussian(3000, 16)
    trees(tree_rows_per_step=32)
    assert_nearest(wk.knn(x[:300], x, 5), x[:300], x)
    assert launches["walk"] == 1 and launches["prefilter"]


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["queries", "vectors"])
def test_nan_and_inf_are_named(trees, name, bad):
    trees()
    arrays = {"queries": X[:200].copy(), "vectors": X.copy()}
    arrays[name][131, 1] = bad
    for search in searches(*arrays.values(), 3, 0.1):
        with pytest.raises(ValueError, match=f"row 131 of {name} holds NaN or inf"):
            search()


@pytest.mark.parametrize("storage", ["float32", pytest.param("float16", marks=pytest.mark.slow), "float64"])
def test_an_index_keeps_its_trees_until_it_changes(compare, trees, launches, storage):
    index, ids = wk.FlatIndex(3, storage=storage), np.arange(len(X)) * 3 + 1
    index.add(X, ids)
    calls = (
        lambda: index.search(X[:200], 5),
        lambda: index.search(X[0], 5),
        lambda: index.search(wk.to_device(X[:3]), 5),
        lambda: index.radius_search(X[:200], 0.2),
    )
    trees()
    calls[0]()
    launches.clear()
    [call() for call in calls]
    assert launches["walk"] and not launches["boxes"]
    index.remove(ids[:100:2])
    index.add(X[:10] + np.float32(0.001))
    found, *_ = compare(*calls, lambda: index.search(X[:200], 5, allow=ids[::2]))
    if storage != "float16":
        assert_nearest(found, X[:200], index.get(index.ids), ids=index.ids)


def test_single_queries_build_trees_once_scans_have_cost_as_much(trees, launches):
    index = filled("flat", X)
    trees(tree_queries=200)
    expected = index.search(X[:1], 4)
    assert not launches["walk"]
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(lambda _: index.search(X[:1], 4), range(60)))
    assert launches["walk"] and launches["boxes"] == 9
    for each in found:
        assert_same_hits(each, expected)
    with pytest.raises(ValueError, match="row 1 of q holds NaN"):
        index.search([[0, 0, 0], [np.nan, 0, 0]], 4)


@pytest.mark.slow
def test_trees_that_the_budget_cannot_keep_are_built_for_each_walk(open_device, monkeypatch, compare):
    monkeypatch.setenv("WGPUKERNELS_MEMORY", str(2 << 20))
    open_device()
    x = gaussian(60_000, 3)
    compare(*searches(x[:50], x, 3, 0.05))


def test_scikit_learns_classes_are_pruned(trees, launches):
    x = sites()[::2]
    fitted = NearestNeighbors(n_neighbors=3, radius=2).fit(x)
    trees()
    launches.clear()
    np.testing.assert_array_equal(fitted.kneighbors()[1], cKDTree(x).query(x, 4)[1][:, 1:])
    assert fitted.radius_neighbors_graph().nnz == 2 * len(cKDTree(x).query_pairs(2))
    assert_only_walked(launches)
