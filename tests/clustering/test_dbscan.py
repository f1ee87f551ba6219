"""`dbscan` against scikit-learn, whose labels it gives exactly."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.cluster import DBSCAN
from sklearn.metrics.pairwise import haversine_distances

import wgpukernels as wk
from bench.memory import device_peak
from tests.support import EAGER_TREES, blobs, far_clusters, fingerprints, gaussian, search_distances, sites

INT8 = {"int8_prefilter": True, "int8_terms": 0, "int8_queries": 0, "int8_rows_per_group": 1}


def clear_radius(distances, neighbors):
    """Give a radius with about so many rows in it, which no pair is within rounding of."""
    nearby = np.unique(distances[distances >= np.median(np.sort(distances)[:, neighbors])])[:200]
    widest = np.diff(nearby).argmax()
    return nearby[widest : widest + 2].mean()


def assert_as_sklearn(fit, distances, eps, min_samples, weights=None):
    shift = min(distances.min(), 0)  # it refuses negative distances
    matrix = np.where(np.eye(len(distances), dtype=bool), 0, distances - shift)
    expected = DBSCAN(eps - shift, min_samples=min_samples, metric="precomputed").fit(
        matrix, sample_weight=weights
    )
    assert fit.labels.dtype == np.int64 and fit.core.dtype == bool
    np.testing.assert_array_equal(np.flatnonzero(fit.core), expected.core_sample_indices_)
    np.testing.assert_array_equal(fit.labels, expected.labels_)


@pytest.mark.parametrize(
    ("tuning", "dim"), [(EAGER_TREES, 3), ({"prefilter_rows_per_group": 4}, 24), (INT8, 24), ({}, 3)]
)
def test_labels_are_sklearns(profile, tune, tuning, dim):
    tune(**tuning)
    x = blobs(800, dim, 7)
    distances = search_distances(x, x)
    for neighbors, min_samples in ((2, 1), (2, 2), (5, 5), (60, 4), (70, 75)):
        eps = clear_radius(distances, neighbors)
        assert_as_sklearn(fit := wk.dbscan(x, eps, min_samples), distances, eps, min_samples)
        assert fit.labels.max() > 0


@pytest.mark.parametrize("prunes", [False, True])
def test_links_that_no_short_list_has_are_found(trees, launches, prunes):
    trees(tree_dim=16 * prunes)
    rng = np.random.default_rng(0)
    # Clumps of 30 rows, a step apart in three runs. A row's nearest are all in its own clump.
    steps = rng.permutation(np.arange(1200) // 30)
    x = (rng.uniform(0, 0.1, (1200, 3)) + np.outer(steps + steps // 15, [1, 0, 0])).astype(np.float32)
    fit = wk.dbscan(x, 0.95)
    assert_as_sklearn(fit, search_distances(x, x), 0.95, 5)
    assert fit.labels.max() == 2 and launches["node_tags" if prunes else "reach"]


def test_a_border_row_takes_the_first_cluster_and_not_the_nearest():
    x = np.array([0, 10, 15, 15, 15, -8, -15, -15, -15])[:, None]
    assert_as_sklearn(fit := wk.dbscan(x, 10, 4), search_distances(x, x), 10, 4)
    assert fit.labels.tolist() == [0] * 5 + [1] * 4 and not fit.core[0]


@pytest.mark.parametrize("prunes", [False, True])
def test_eps_includes_its_boundary(trees, prunes):
    trees(tree_dim=16 * prunes)
    grid = np.indices((20, 20)).reshape(2, -1).T
    for step in (1, 0.1):
        fit = wk.dbscan(grid * step, step, 5)
        assert_as_sklearn(fit, search_distances(grid, grid), 1, 5)


@pytest.mark.parametrize(
    "weights",
    [
        np.random.default_rng(0).integers(0, 4, 500),
        np.random.default_rng(1).uniform(0, 0.1, 500),
        np.random.default_rng(2).uniform(-1, 1.3, 500),
        np.where(np.arange(500) % 90, 1e-3, 1e300),
        0.125,
    ],
    ids=["counts", "small", "negative", "huge", "one number"],
)
def test_weights(profile, weights):
    x = blobs(500, 3, 4)
    eps = clear_radius(distances := search_distances(x, x), 70)
    fit = wk.dbscan(x, eps, 4, sample_weight=weights)
    assert_as_sklearn(fit, distances, eps, 4, np.ones(500) * weights)
    assert 0 < fit.core.sum() < 500


def test_weights_that_add_up_to_min_samples_reach_it():
    x = np.zeros((30, 1))
    assert wk.dbscan(x, 1, 3, sample_weight=0.1).core.all()
    assert not wk.dbscan(x, 1, 3, sample_weight=0.1 - 1e-12).core.any()
    for weights in ([0.3, 0.7], [1 / 3] * 3, [0.6, 0.1, 0.3]):
        assert wk.dbscan(x[: len(weights)], 1, 1, sample_weight=weights).core.all()


def test_a_huge_negative_weight_affects_only_its_neighbours():
    fit = wk.dbscan([[0], [10], [20], [20]], 1, 5, sample_weight=[1, 5, 9, -1e308])
    assert fit.labels.tolist() == [-1, 0, -1, -1]


@pytest.mark.parametrize(
    ("min_samples", "weights", "is_core"),
    [(5, np.r_[-1, np.ones(999)], True), (5, 1e-3, False), (1001, None, False)],
)
def test_rows_that_their_lists_decide_are_not_searched_again(launches, min_samples, weights, is_core):
    fit = wk.dbscan(gaussian(1000, 3), 99, min_samples, sample_weight=weights)
    assert (fit.core == is_core).all() and launches["drop_own"] == 1


@pytest.mark.parametrize(
    ("x", "metric", "form"),
    [
        (blobs(400, 24, 5), "cosine", np.asarray),
        (blobs(400, 24, 5), "dot", np.asarray),
        (blobs(400, 3, 5), "chebyshev", wk.to_device),
        (fingerprints(400, 64), "jaccard", np.asarray),
        (far_clusters(400, 3), "euclidean", np.asarray),
        (sites()[::5], "euclidean", np.asarray),
        (np.maximum(blobs(400, 40, 8) - 4, 0), "cosine", sparse.csr_array),
        (np.maximum(blobs(400, 40, 8) - 4, 0), "euclidean", sparse.coo_matrix),
    ],
)
def test_other_metrics_and_kinds_of_rows(x, metric, form):
    eps = clear_radius(distances := search_distances(x, x, metric), 20)
    fit = wk.dbscan(form(x), eps, 18, metric)
    assert isinstance(fit.labels, wk.DeviceArray) == (form is wk.to_device)
    assert_as_sklearn(fit, distances, eps, 18)


def test_places(trees):
    trees()
    places = blobs(600, 2, 9).astype(float) / 50
    eps = clear_radius(distances := haversine_distances(places), 8)
    assert_as_sklearn(wk.dbscan(places, eps, 8, "haversine"), distances, eps, 8)


@pytest.mark.parametrize("eps", [1e6, np.inf])
def test_an_eps_that_covers_everything_takes_no_more_memory(trees, eps):
    trees()
    x, fits = blobs(20_000, 3, 5), []
    assert device_peak(lambda: fits.append(wk.dbscan(x, eps))) < 1000 * len(x)
    assert fits[0].core.all() and not fits[0].labels.any()


def test_few_rows():
    assert wk.dbscan(np.empty((0, 2)), 1).labels.shape == (0,)
    assert wk.dbscan([[1]], 1, 1).labels.tolist() == [0]
    assert wk.dbscan([[1], [1], [2]], 0, 2).labels.tolist() == [0, 0, -1]
    assert wk.dbscan([[1], [1]], 1, 10**30).labels.tolist() == [-1, -1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eps": np.nan}, "eps is NaN"),
        ({"eps": -1}, "eps must be at least 0"),
        ({"min_samples": 0}, "min_samples must be at least 1"),
        ({"sample_weight": [1, 2]}, r"sample_weight must have shape \(9,\)"),
        ({"sample_weight": [np.inf] * 9}, r"sample_weight\[0\] is inf"),
        ({"sample_weight": [1e308, -1e308, 1] * 3}, "weights of both signs"),
        ({"x": [[0], [np.inf]]}, "row 1 of x"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        wk.dbscan(**{"x": gaussian(9, 3), "eps": 1} | options)
