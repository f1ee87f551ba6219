"""A radius includes its boundary, and no distance that is returned is past it."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import haversine_distances

import wgpukernels as wk
from tests.support import exact, gaussian, tolerance

WEEK = 7 * 86_400
GRID = np.stack(np.meshgrid(*[np.arange(30) * 0.1] * 2), axis=-1).reshape(-1, 2)
WEIGHTS = {"w": np.arange(1, 13) / 7}
PLAIN = ["euclidean", "sqeuclidean", "cityblock", "cosine", "dot"]


def assert_boundary(queries, x, metric, expected, form=np.asarray, trials=12, **options):
    """Take true distances as radii, from the nearest pairs to the median ones."""
    bound = tolerance(queries, x, metric, expected, **{"p": 2} | options) if metric != "haversine" else 1e-5
    ranks = np.geomspace(1, expected.size // 2, trials).astype(int)
    for radius in np.sort(expected, axis=None)[ranks]:
        found = wk.radius_search(form(queries), form(x), radius, metric, **options)
        offsets, distances, ids = map(np.asarray, found)
        owners, is_hit = np.repeat(range(len(queries)), np.diff(offsets)), np.zeros(expected.shape, bool)
        is_hit[owners, ids] = True
        assert is_hit[expected <= radius].all() and (expected - 2 * bound <= radius)[is_hit].all()
        assert distances.astype(np.float64).max() <= radius
        np.testing.assert_array_equal(np.lexsort((ids, distances, owners)), range(len(ids)))


def test_one_pair():
    for radius in np.arange(1, 100) / 100:
        _, distances, ids = wk.radius_search([[0, 0]], [[radius, 0], [radius * (1 + 1e-6), 0]], radius)
        assert ids.tolist() == [0] and radius * (1 - 3e-7) < float(distances[0]) <= radius


@pytest.mark.parametrize("how", ["scan", "counted", "trees", "sparse"])
def test_a_grid(tune, trees, launches, how):
    if how == "trees":
        trees()
    tune(uncounted_dim=0 if how == "scan" else 99)
    grid = sparse.csr_array(GRID) if how == "sparse" else GRID
    offsets, distances, ids = wk.radius_search(grid, grid, 0.1)
    assert len(ids) == 900 + 3480 and float(distances.max()) <= 0.1
    owners = np.repeat(range(900), np.diff(offsets))
    np.testing.assert_array_equal(np.lexsort((ids, distances, owners)), range(len(ids)))
    assert bool(launches["walk"]) == (how == "trees")


def test_more_hits_on_the_boundary_than_one_selection_holds(tiny):
    angles = np.random.default_rng(0).random(9000) * 6
    circle = 0.3 * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    _, distances, ids = wk.radius_search([0, 0], circle, 0.3)
    assert sorted(ids) == list(range(9000)) and float(distances.max()) <= 0.3


@pytest.mark.parametrize(
    ("metric", "form", "options"),
    [(name, np.asarray, {}) for name in ("euclidean", "cityblock", "chebyshev")]
    + [("minkowski", np.asarray, {"p": 3}), ("euclidean", sparse.csr_array, {})],
)
def test_times_in_whole_seconds_gain_no_hit(metric, form, options):
    start = 1_712_345_678
    times = form(start + WEEK + np.arange(-3, 4)[:, None])
    assert wk.radius_search(form([[start]]), times, WEEK, metric, **options)[2].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("metric", "options"),
    [(name, {}) for name in (*PLAIN, "chebyshev", "correlation", "canberra", "braycurtis", "jensenshannon")]
    + [(name, {}) for name in ("jaccard", "hamming", "yule")]
    + [(name, WEIGHTS) for name in ("euclidean", "cosine", "jaccard")]
    + [("minkowski", {"p": p}) for p in (0.5, 1.5, 3)],
    ids=str,
)
def test_every_metric(metric, options):
    x = gaussian(200, 12)
    x = x > 0 if metric in ("jaccard", "hamming", "yule") else np.abs(x) if metric == "jensenshannon" else x
    assert_boundary(x[:3], x[3:], metric, exact(x[:3], x[3:], metric, **options), **options)


@pytest.mark.parametrize("metric", PLAIN)
def test_sparse_rows(metric):
    x = np.random.default_rng(0).standard_normal((200, 40)) * (gaussian(200, 40) > 0.5)
    assert_boundary(x[:3], x[3:], metric, exact(x[:3], x[3:], metric), sparse.csr_array)


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
def test_prefilters_of_resident_rows(tune, launches, metric, int8):
    tune(int8_prefilter=int8, int8_terms=0, int8_queries=0, int8_dim=0, int8_rows_per_group=1)
    tune(prefilter_rows_per_group=1, trial_unproven_share=1.0)
    queries, x = gaussian(40, 32, 1), gaussian(6000, 32)
    assert_boundary(queries, x, metric, exact(queries, x, metric), wk.to_device, trials=4)
    assert launches["int8_prefilter" if int8 else "prefilter"]


def test_places_and_whitened_rows_far_from_their_centre():
    places = np.random.default_rng(0).uniform(-1.5, 1.5, (200, 2))
    assert_boundary(places[:3], places[3:], "haversine", haversine_distances(places[:3], places[3:]))
    x, inverse = gaussian(200, 3) + np.float32(1000) * (np.arange(200) < 40)[:, None], np.eye(3) + 0.3
    for pair in range(1, 20):
        radius = exact(x[:1], x[pair : pair + 1], "mahalanobis", VI=inverse).item()
        assert pair in wk.radius_search(x[0], x, radius, "mahalanobis", VI=inverse)[2]


def test_nearly_parallel_rows_are_still_told_apart():
    angles = np.arange(50) * 2e-5
    rows = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    for last in (0, 1, 30):
        ids = wk.radius_search([1, 0], rows, 2 * np.sin(angles[last] / 2) ** 2, "cosine")[2]
        assert ids.tolist() == list(range(last + 1))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_ends_of_the_range(metric):
    x = gaussian(5, 12)
    for radius, hits in [(-np.inf, 0), (-1e-60, 0), (-1e-9, 0), (1e-60, 5), (3.4028234e38, 25), (1e300, 25)]:
        assert len(wk.radius_search(x, x, radius, metric)[2]) == hits
