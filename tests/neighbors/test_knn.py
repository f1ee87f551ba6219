import gc

import numpy as np
import pytest
from scipy.spatial import distance

import wgpukernels as wk
from tests.support import assert_nearest, exact, gaussian, nearest
from wgpukernels.metrics.moments import Whitening

CASES = [(name, {}) for name in (*distance._METRICS, "dot")] + [
    ("minkowski", {"p": p}) for p in (0.5, 3, 200)
]
# Which side of the switch from scoring every row to a prefilter.
QUERY_COUNTS = [3, 40]


@pytest.mark.parametrize(("metric", "options"), CASES)
def test_every_metric(metric, options):
    x = np.maximum(gaussian(2500, 27), 0).round(1)
    x[7] = 0
    many = wk.knn(x[:70], x, 6, metric, **options)
    assert_nearest(many, x[:70], x, metric, **options)
    few = wk.knn(x[:9], x, 6, metric, **options)
    assert_nearest(few, x[:9], x, metric, **options)


@pytest.mark.parametrize("place", [np.asarray, wk.to_device])
@pytest.mark.parametrize(
    ("n", "m", "dim", "k"),
    [
        (1, 1, 1, 1),
        (5, 5, 3, 8),
        (65, 9000, 3, 10),
        (130, 3001, 32, 4),
        (3, 900, 129, 700),
        (2, 9000, 2, 9001),
    ],
)
def test_shapes(profile, place, n, m, dim, k):
    queries, x = gaussian(n, dim, 1), gaussian(m, dim)
    found = wk.knn(queries, place(x), k)
    assert isinstance(found.ids, type(place(x)))
    assert_nearest(found, queries, x)


def test_random_shapes():
    rng = np.random.default_rng(0)
    for seed in range(25):
        n, m, dim, k = (int(2 ** rng.uniform(0, most)) for most in (8, 14, 7, 8))
        queries, x = gaussian(n + 30, dim, seed), gaussian(m + 1000, dim, seed + 100)
        metric = ["euclidean", "cosine", "dot"][seed % 3]
        assert_nearest(wk.knn(queries, x, k, metric), queries, x, metric)


def test_one_query_and_empty_arguments():
    x = gaussian(20, 4)
    assert wk.knn(x[3], x, 2).ids.tolist() == nearest(x[3:4], x, 2)[0].tolist()
    assert wk.knn(x[:0], x, 2).ids.shape == (0, 2)
    assert_nearest(wk.knn(x, x[:0], 2), x, x[:0])


def test_far_from_the_origin_in_any_batch_size():
    x = gaussian(3100, 128) + 1000
    whole = wk.knn(x[:100], x[100:], 5)
    np.testing.assert_array_equal(whole.ids, nearest(x[:100], x[100:], 5))
    for count in (1, 8, 33):
        np.testing.assert_array_equal(wk.knn(x[:count], x[100:], 5), [each[:count] for each in whole])


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "dot", "cosine"])
def test_tight_clusters_far_apart(metric):
    x = np.repeat(gaussian(6, 32) * 1e4, 700, axis=0) + gaussian(4200, 32, 1) * np.float32(0.01)
    x[::2] = gaussian(2100, 32, 2)
    assert_nearest(wk.knn(x[::41], x, 10, metric), x[::41], x, metric)


@pytest.mark.parametrize("n", QUERY_COUNTS)
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "dot", "hamming"])
def test_ties_go_to_the_lower_row(profile, metric, n):
    x = np.random.default_rng(0).integers(0, 3, (40, 24), np.uint8)[np.arange(4000) * 7 % 40]
    np.testing.assert_array_equal(wk.knn(x[:n], x, 12, metric).ids, nearest(x[:n], x, 12, metric))


@pytest.mark.parametrize("n", QUERY_COUNTS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("scale", [1e20, 1e-25])
def test_squares_outside_float32(metric, scale, n):
    x = gaussian(2000, 24)
    for scaled in (slice(None), slice(None, None, 500), slice(1, None, 3)):
        mixed = x.copy()
        mixed[scaled] *= scale
        assert_nearest(wk.knn(mixed[:n], mixed, 5, metric), mixed[:n], mixed, metric)


@pytest.mark.parametrize("place", [np.asarray, wk.to_device])
def test_equality_sees_the_original_values(place):
    found = wk.knn([[2**24 + 1, 3], [2**24, 3]], place([[2**24, 3]]), 1, "hamming")
    assert np.asarray(found.distances).tolist() == [[0.5], [0]]


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_rows_tied_by_rounding_do_not_depend_on_the_batch(metric):
    for x in (gaussian(3000, 32) + 1000, gaussian(1, 32) * (1 + np.abs(gaussian(3000, 1)))):
        np.testing.assert_array_equal(wk.knn(x[:64], x, 5, metric).ids[:32], wk.knn(x[:32], x, 5, metric).ids)


def test_bytes_do_not_wrap_and_large_powers_do_not_overflow():
    a, b = np.array([10, 200], np.uint8), np.array([[20, 100]], np.uint8)
    for metric, expected in [("l2", 100.499), ("l1", 110), ("cosine", 0.01085)]:
        assert wk.knn(a, b, 1, metric).distances == pytest.approx(expected, abs=5e-4)
    assert wk.knn([0, 0], [[3, 400]], 1, "minkowski", p=200).distances == pytest.approx(400)


def test_rows_find_themselves_among_duplicates():
    x = gaussian(2000, 16)
    x[:500] = x[0]
    distances, ids = wk.knn(x, x, 1)
    assert ids.ravel().tolist() == [0] * 500 + list(range(500, 2000)) and not distances.any()


def test_a_common_offset_is_kept_out_of_float32():
    for base in (30_000, 1e9, 2**60):
        found = wk.knn([base + 1], [[base + 4], [base], [base + 3]], 3)
        assert found.ids.tolist() == [1, 2, 0] and found.distances.tolist() == [1, 2, 3]


@pytest.mark.parametrize("metric", ["cityblock", "euclidean", "cosine"])
def test_long_rows_of_equal_terms(metric):
    x = (np.random.default_rng(0).random((30, 4096)) < 0.9) * np.float32(0.1)
    queries = np.full((2, 4096), 0.3, np.float32)
    assert_nearest(wk.knn(queries, x, 30, metric), queries, x, metric)


def test_a_memmap_streams_through_small_buffers(tiny, tmp_path):
    np.save(tmp_path / "rows.npy", gaussian(20_000, 8).astype(np.float64))
    x = np.load(tmp_path / "rows.npy", mmap_mode="r")
    assert x.nbytes > 10 * 4 * tiny.limits.page_words
    np.testing.assert_array_equal(wk.knn(x[:50], x, 3).ids, nearest(x[:50], x, 3))


def test_more_rows_compile_nothing():
    x = gaussian(9000, 32)
    wk.knn(x[:50], x[:5000], 5)
    before = wk.cache_info().misses
    wk.knn(x[:77], x, 5)
    assert wk.cache_info().misses == before


@pytest.mark.parametrize("n", QUERY_COUNTS)
@pytest.mark.parametrize("metric", ["euclidean", "chebyshev", "cosine", "correlation", "jaccard", "dot"])
@pytest.mark.parametrize("place", [np.asarray, np.float64, wk.to_device])
def test_nan_and_inf_are_refused_by_row(place, metric, n):
    x = gaussian(2000, 24)
    for value in (np.nan, -np.inf):
        spoilt = x.copy()
        spoilt[1234, 5] = value
        for search in (wk.knn, wk.radius_search):
            with pytest.raises(ValueError, match="row 1234 of vectors holds NaN or inf"):
                search(x[:n], place(spoilt), 1, metric)
            with pytest.raises(ValueError, match="row 2 of queries holds NaN or inf"):
                search(place(spoilt[1232:][:n]), x, 1, metric)


def test_bad_arguments():
    x = gaussian(5, 4)
    for call, error, message in [
        (lambda: wk.knn(x[:, :3], x, 1), ValueError, r"\(n, 4\), got \(5, 3\)"),
        (lambda: wk.knn(x, x[0], 1), ValueError, "vectors must be 2-D"),
        (lambda: wk.knn(x, x, 0), ValueError, "k must be at least 1"),
        (lambda: wk.knn(x, x, 1, "nearest"), ValueError, "unknown metric"),
        (lambda: wk.knn(x, x, 1, p=3), TypeError, "no argument 'p'"),
        (lambda: wk.knn(x[:, :0], x[:, :0], 1), ValueError, "must have columns"),
        (lambda: wk.knn(x, x, 10**13), ValueError, "search slices"),
        (lambda: wk.knn(x, x, np.array([1, 2])), TypeError, "k must be an integer"),
        (lambda: wk.radius_search(x, x, 10**400), ValueError, "radius is an integer past"),
        (lambda: wk.radius_search(x, x, np.nan), ValueError, "radius is NaN"),
    ]:
        with pytest.raises(error, match=message):
            call()


def assert_within(found, queries, x, radius, metric, **options):
    """The hits are the start of what `knn` ranks, and none that is clearly inside is missing."""
    offsets, distances, ids = map(np.asarray, found)
    ranked = wk.knn(queries, x, len(x), metric, **options)
    inside = np.arange(len(x)) < np.diff(offsets)[:, None]
    assert offsets.dtype == np.int64 and offsets[0] == 0 and inside[ranked.distances <= radius].all()
    # Hits that rounding put past the radius are given at it, and so come in the order of their rows.
    lowered = np.minimum(ranked.distances[inside], radius)
    order = np.lexsort((ranked.ids[inside], lowered, np.nonzero(inside)[0]))
    np.testing.assert_array_equal(ids, ranked.ids[inside][order])
    np.testing.assert_array_equal(distances, lowered)
    np.testing.assert_allclose(distances, ranked.distances[inside], rtol=1e-5)
    assert_nearest(ranked, queries, x, metric, **options)


@pytest.mark.parametrize("n", QUERY_COUNTS)
@pytest.mark.parametrize(("metric", "options"), CASES)
def test_radius_includes_its_boundary(metric, options, n):
    x = np.maximum(gaussian(2500, 27), 0).round(1)
    radius = wk.knn(x[1], x, 4, metric, **options).distances[-1]
    assert_within(wk.radius_search(x[:n], x, radius, metric, **options), x[:n], x, radius, metric, **options)


@pytest.mark.parametrize("place", [np.asarray, wk.to_device])
@pytest.mark.parametrize(("n", "radius"), [(50, -1), (50, 0), (90, 2), (3, 9), (2, np.inf)])
def test_radius_on_a_grid(profile, place, n, radius):
    x = (gaussian(6000, 3) * 4).round()
    offsets, distances, ids = found = wk.radius_search(place(x[:n]), x, radius)
    assert all(isinstance(each, type(place(x))) for each in found)
    expected = exact(x[:n], x, "euclidean")
    order = np.argsort(expected, axis=1, kind="stable")
    inside = np.sort(expected) <= radius
    np.testing.assert_array_equal(np.diff(offsets), inside.sum(axis=1))
    np.testing.assert_array_equal(ids, order[inside])
    np.testing.assert_allclose(distances, np.sort(expected)[inside], rtol=1e-5)


@pytest.mark.parametrize(("place", "int8"), [(np.asarray, False), (wk.to_device, True)])
def test_radius_where_a_few_queries_have_most_of_the_hits(tune, launches, place, int8):
    tune(int8_prefilter=int8, matrix_units=int8, uncounted_dim=0)
    tune(int8_terms=0, int8_queries=0, int8_dim=0, int8_rows_per_group=1)
    x = gaussian(9000, 6) * 3
    x[8000:] = x[0] + gaussian(1000, 6, 1) / 9
    assert_within(wk.radius_search(place(x[:150]), x, 2), x[:150], x, 2, "euclidean")
    assert launches["stream_count"] and bool(launches["int8_prefilter"]) == int8


def test_radius_far_from_the_origin():
    x = gaussian(3000, 32)
    x[::2] += 1000
    assert_within(wk.radius_search(x[:90], x, 5), x[:90], x, 5, "euclidean")


def test_radius_with_one_query_or_nothing():
    x = gaussian(20, 4)
    assert [each.tolist() for each in wk.radius_search(x[3], x, 0)] == [[0, 1], [0], [3]]
    assert [each.tolist() for each in wk.radius_search(x[:0], x, 1)] == [[0], [], []]
    assert [each.tolist() for each in wk.radius_search(x[:2], x[:0], 1)] == [[0, 0, 0], [], []]


def test_a_search_does_not_keep_its_metrics_matrix():
    wk.knn(gaussian(70, 9), gaussian(50, 9), 1, "mahalanobis", VI=np.eye(9))
    gc.collect()
    assert not any(type(each) is Whitening for each in gc.get_objects())


@pytest.mark.parametrize(
    ("metric", "options"), [("cosine", {}), ("correlation", {}), ("cosine", {"w": np.arange(384)})]
)
def test_equal_rows_are_at_angular_distance_zero(metric, options):
    x = gaussian(200, 384)
    x[:20] = np.abs(x[:20]) > 0.1
    x[20:30] *= np.float32(1e20)
    for queries in (x, x[:25]):
        offsets, distances, ids = wk.radius_search(queries, x, 0, metric, **options)
        assert ids.tolist() == offsets[:-1].tolist() == list(range(len(queries))) and not distances.any()


def test_cosine_search_orders_nearly_parallel_rows():
    angles = np.arange(50)[::-1] * 2e-5
    found = wk.knn([1, 0], np.stack([np.cos(angles), np.sin(angles)], axis=1), 50, "cosine")
    assert found.ids.tolist() == list(range(50))[::-1]
    np.testing.assert_allclose(found.distances, 1 - np.cos(angles[::-1]), rtol=0.01)
