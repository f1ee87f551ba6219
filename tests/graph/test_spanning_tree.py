"""`spanning_tree` against SciPy's tree of the full matrix, and against Kruskal's where ties matter."""

import re

import numpy as np
import pytest
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import csgraph
from sklearn.metrics.pairwise import haversine_distances

import wgpukernels as wk
from tests.support import EAGER_TREES, blobs, far_clusters, fingerprints, gaussian, search_distances
from wgpukernels.graph import boruvka
from wgpukernels.metrics.table import METRICS
from wgpukernels.neighbors.self_search import SelfSearch

# Each pass of the search plan: a tuning that chooses it, the width of its rows, and its kernel.
PASSES = {
    "trees": (EAGER_TREES, 3, "node_tags"),
    "differences": ({"prefilter_rows_per_group": 4}, 3, "prefilter"),
    "products": ({"prefilter_rows_per_group": 4}, 24, "prefilter"),
    "int8": (
        {
            "int8_prefilter": True,
            "int8_terms": 0,
            "int8_queries": 0,
            "int8_rows_per_group": 1,
            "matrix_units": True,
        },
        24,
        "int8_prefilter",
    ),
    "scan": ({"prefilter_rows_per_group": 1 << 20}, 24, "stream_pairs"),
}


def reachabilities(distances, min_samples):
    if min_samples == 1:
        return distances
    others = np.where(np.eye(len(distances), dtype=bool), np.inf, distances)
    cores = np.sort(others)[:, min_samples - 2]
    return np.maximum(distances, np.maximum.outer(cores, cores))


def assert_minimal(tree, distances, min_samples=1, atol=0):
    """Its edges have their true lengths and span the rows, and SciPy's tree has the same lengths."""
    (i, j, lengths), matrix = map(np.asarray, tree), reachabilities(distances, min_samples)
    assert i.dtype == j.dtype == np.int64 and lengths.dtype == np.float32
    assert len(i) == len(matrix) - 1 and (i < j).all()
    assert csgraph.connected_components(sparse.coo_array((i + 1, (i, j)), matrix.shape))[0] == 1
    np.testing.assert_array_equal(np.lexsort((j, i, lengths)), np.arange(len(i)))
    np.testing.assert_allclose(lengths, matrix[i, j], 2e-5, atol)
    # Ranks stand in for the lengths, since SciPy takes 0 for no edge.
    values, ranks = np.unique(matrix, return_inverse=True)
    best = csgraph.minimum_spanning_tree(np.triu(ranks.reshape(matrix.shape) + 1, 1)).data.astype(int)
    np.testing.assert_allclose(lengths, np.sort(values[best - 1]), 2e-5, atol)


def assert_is_kruskals(tree, distances, min_samples=1):
    matrix, sets = reachabilities(distances, min_samples), DisjointSet(range(len(distances)))
    pairs = np.transpose(np.triu_indices(len(matrix), 1))
    expected = []
    for i, j in pairs[np.argsort(matrix[*pairs.T], kind="stable")].tolist():
        if sets.merge(i, j):
            expected.append((i, j))
        if sets.n_subsets == 1:
            break
    assert list(zip(tree.i.tolist(), tree.j.tolist(), strict=True)) == expected
    np.testing.assert_array_equal(tree.distances, matrix[tree.i, tree.j])


@pytest.fixture
def searched(monkeypatch):
    """Record the number of rows in each search across components."""
    counts, nearest = [], SelfSearch.nearest

    def counted(search, rows, k, consume, vertices=None, **options):
        counts.extend([len(rows)] if vertices else [])
        nearest(search, rows, k, consume, vertices, **options)

    monkeypatch.setattr(SelfSearch, "nearest", counted)
    return counts


@pytest.mark.parametrize("name", PASSES)
def test_each_pass_finds_the_true_tree(profile, tune, launches, searched, name):
    tuning, dim, kernel = PASSES[name]
    tune(**tuning)
    x = blobs(900, dim, 9)
    for min_samples in (1, 6):
        assert_minimal(wk.spanning_tree(x, min_samples=min_samples), search_distances(x, x), min_samples)
    assert launches[kernel] and max(searched) > 256


@pytest.mark.parametrize("name", PASSES)
@pytest.mark.parametrize("min_samples", [1, 4, 70])
def test_ties_go_to_the_lower_pair(tune, name, min_samples):
    tuning, dim, _ = PASSES[name]
    tune(**tuning)
    rng = np.random.default_rng(min_samples)
    # Grids with gaps and copies, at equal distances from each other.
    x = np.zeros((600, dim), np.float32)
    x[:, :3] = rng.integers(0, 4, (600, 3)) + 16 * rng.integers(0, 2, (600, 3))
    x[rng.permutation(600)[:80]] = x[0]
    tree = wk.spanning_tree(x, "sqeuclidean", min_samples=min_samples)
    assert_is_kruskals(tree, search_distances(x, x, "sqeuclidean"), min_samples)


@pytest.mark.parametrize("metric", sorted(set(METRICS) - {"haversine"}))
def test_every_metric(tune, metric):
    tune(prefilter_rows_per_group=4)
    is_boolean = METRICS[metric].invariance in ("truth", "relabelling") or metric == "dice"
    x = fingerprints(500, 64) if is_boolean else np.abs(blobs(500, 24, 6))
    options = {
        "minkowski": {"p": 3},
        "seuclidean": {"V": np.linspace(1, 2, 24)},
        "mahalanobis": {"VI": np.eye(24) + 0.1},
    }.get(metric, {})
    tree = wk.spanning_tree(x, metric, min_samples=3, **options)
    atol = 1e-5 if metric in ("cosine", "correlation", "jensenshannon") else 0
    assert_minimal(tree, search_distances(x, x, metric, **options), 3, atol)


def test_trees_take_places_weights_and_wide_rows(defaults, trees, launches):
    trees()
    places, wide, weights = blobs(500, 2, 7) / 50, far_clusters(500, 3), np.array([1, 0.2, 5])
    assert_minimal(
        wk.spanning_tree(places, "haversine", min_samples=4), haversine_distances(places.astype(float)), 4
    )
    tree = wk.spanning_tree(wide, "cityblock", min_samples=4, w=weights)
    assert_minimal(tree, search_distances(wide, wide, "cityblock", w=weights), 4)
    assert launches["node_tags"]


def test_wide_rows_are_prefiltered_without_rounding(tune):
    tune(prefilter_rows_per_group=4, rounding_terms=0)
    x = far_clusters(500, 24)
    assert_minimal(wk.spanning_tree(x, min_samples=3), search_distances(x, x), 3)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "jaccard"])
def test_sparse_rows(profile, searched, metric):
    x = np.maximum(blobs(400, 40, 8) - 4, 0)
    tree = wk.spanning_tree(sparse.csr_array(x), metric, min_samples=3)
    assert_minimal(tree, search_distances(x, x, metric), 3, 1e-5)
    assert sum(searched)


def test_resident_and_packed_rows():
    x, bits = blobs(300, 3, 4), fingerprints(300, 64)
    tree = wk.spanning_tree(wk.to_device(x)[1:])
    assert all(isinstance(each, wk.DeviceArray) for each in tree)
    assert_minimal(tree, search_distances(x[1:], x[1:]))
    tree = wk.spanning_tree(np.packbits(bits, axis=1), "hamming", packed=True)
    assert_is_kruskals(tree, search_distances(bits, bits, "hamming"))


def test_a_long_chain_joins_in_one_round(tiny, trees):
    trees()
    x = np.cumsum(np.arange(5000, dtype=np.float32))[:, None]
    tree = wk.spanning_tree(x, "cityblock")
    np.testing.assert_array_equal(tree, [np.arange(4999), np.arange(1, 5000), np.arange(1, 5000)])


def test_lists_prove_most_edges_and_copies_need_no_search(searched):
    wk.spanning_tree(gaussian(1500, 24), min_samples=5)
    assert sum(searched) < 150
    searched.clear()
    tree = wk.spanning_tree(np.ones((1500, 3), np.float32), min_samples=5)
    assert not sum(searched) and not tree.i.any() and not tree.distances.any()


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "dot"])
def test_many_copies_of_long_rows_are_not_scored_one_by_one(tune, launches, metric):
    tune(prefilter_rows_per_group=4, few_queries=0)
    x = gaussian(7, 24)[np.random.default_rng(0).integers(7, size=900)] * (np.arange(900) != 5)[:, None]
    tree = wk.spanning_tree(x, metric, min_samples=3)
    assert_minimal(tree, search_distances(x, x, metric), 3, 1e-5)
    assert launches["prefilter"] and not launches["stream_pairs"]


def test_with_no_room_for_lists_the_tree_is_the_same(monkeypatch):
    x = blobs(400, 3, 5)
    expected = wk.spanning_tree(x, min_samples=5)
    monkeypatch.setattr(boruvka, "_LONGEST_LIST", 1)
    np.testing.assert_array_equal(wk.spanning_tree(x, min_samples=5), expected)


def test_a_core_distance_past_the_longest_list_of_a_binding(open_device, capsys):
    open_device({"max-storage-buffer-binding-size": 16 << 10})
    x = blobs(1100, 2, 2)
    assert_minimal(wk.spanning_tree(x, min_samples=1050, progress=True), search_distances(x, x), 1050)
    shown = list(map(int, re.findall(r"(\d+)%", capsys.readouterr().err)))
    assert shown == sorted(shown) and shown[-1] == 100


def test_rows_with_no_finite_distance_are_joined_last():
    x = np.array([[3e38], [-3e38], [2.9e38], [-2.5e38]], np.float32)
    tree = wk.spanning_tree(x, "cityblock")
    assert (tree.i.tolist(), tree.j.tolist(), tree.distances[-1]) == ([0, 1, 0], [2, 3, 1], np.inf)


def test_a_metric_that_depends_on_direction_still_gives_a_tree():
    x = gaussian(200, 3)
    tree = wk.spanning_tree(x, wk.Metric("max(a - b, 0.1 * (b - a))"))
    assert not wk.connected_components(200, tree.i, tree.j).any() and len(tree.i) == 199


@pytest.mark.parametrize("rows", range(4))
def test_few_rows(rows):
    tree = wk.spanning_tree(np.arange(rows)[:, None], "cityblock")
    np.testing.assert_array_equal(tree, [np.arange(rows)[:-1], np.arange(rows)[1:], np.ones(rows)[1:]])


def test_bad_input_is_named(tiny):
    x = gaussian(50, 3)
    with pytest.raises(ValueError, match="min_samples must be at most the 50 rows of x, got 51"):
        wk.spanning_tree(x, min_samples=51)
    with pytest.raises(ValueError, match="min_samples must be at least 1"):
        wk.spanning_tree(x, min_samples=0)
    with pytest.raises(ValueError, match=r"x must have at most [\d,]+ rows on this device"):
        wk.spanning_tree(np.broadcast_to(np.float32(1), (10**9, 1)))
    x[7, 1] = np.nan
    for form in (np.asarray, wk.to_device, sparse.csr_array):
        with pytest.raises(ValueError, match="row 7 of x"):
            wk.spanning_tree(form(x))
    with pytest.raises(ValueError, match="row 0 of x"):
        wk.spanning_tree(x[7:8])
