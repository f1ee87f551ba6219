import numpy as np
import pytest

import wgpukernels as wk
from tests.support import assert_distances, exact, gaussian, unit

PLACES = [np.asarray, wk.to_device]
# Which side of the switch from the streaming kernel to the tile loop.
QUERY_COUNTS = [3, 40]


def assert_scores(queries, vectors, place=np.asarray):
    left, right = place(queries), place(vectors)
    cosines = np.asarray(wk.cosine_similarity(left, right), np.float64)
    assert_distances(1 - cosines, queries, vectors, "cosine")
    assert_distances(-np.asarray(wk.dot_product(left, right)), queries, vectors, "dot")
    assert_distances(wk.euclidean_distance(left, right), queries, vectors, "euclidean")


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("n", "m", "dim"), [(1, 1, 1), (1, 5000, 7), (9, 333, 64), (32, 257, 130), (33, 300, 17), (2, 20_000, 3)]
)
def test_matches_float64(profile, place, n, m, dim):
    assert_scores(gaussian(n, dim), gaussian(m, dim, 1), place)


@pytest.mark.parametrize("dim", [768, 4096])
def test_long_rows_of_equal_terms(dim):
    rows = (np.random.default_rng(0).random((20, dim)) < 0.9).astype(np.float32)
    assert_scores(rows[:2] * np.float32(0.1), rows)


@pytest.mark.parametrize("score", [wk.cosine_similarity, wk.dot_product, wk.euclidean_distance])
def test_shapes_and_places(score):
    x = gaussian(9, 5)
    np.testing.assert_array_equal(score(x[2], x), score(x[2:3], x)[0])
    resident = score(x[2].tolist(), wk.to_device(x)[1:])
    assert isinstance(resident, wk.DeviceArray)
    np.testing.assert_array_equal(resident, score(x[2], x)[1:])
    assert score(x[:0], x).shape == (0, 9) and score(x[0], x[:0]).shape == (0,)
    np.testing.assert_array_equal(score(x[:2, :0], x[:, :0]), np.zeros((2, 9)))
    with pytest.raises(ValueError, match=r"queries must have shape \(5,\) or \(n, 5\), got \(4,\)"):
        score(x[0, :4], x)


@pytest.mark.parametrize("n", QUERY_COUNTS)
@pytest.mark.parametrize(("scale", "dtype"), [(1e20, "f4"), (1e-25, "f4"), (1e200, "f8"), (1e-200, "f8")])
def test_cosine_ignores_scale(n, scale, dtype):
    x = gaussian(50, 20)
    scaled = x.astype(dtype) * scale
    scaled[::3] = x[::3]
    np.testing.assert_allclose(
        wk.cosine_similarity(scaled[:n], scaled), 1 - exact(x[:n], x, "cosine"), atol=1e-5
    )


@pytest.mark.parametrize("n", QUERY_COUNTS)
def test_sums_outside_float32(n):
    for scale in (1e25, 1e-25):
        x = gaussian(50, 20) * np.float32(scale)
        assert_distances(wk.euclidean_distance(x[:n], x), x[:n], x, "euclidean")
    assert (wk.dot_product([[1e25, 1e25]] * n, [[1e25, -1e25]]) == 0).all()
    assert (wk.euclidean_distance([[1e9]] * n, [[1e9 + 1]]) == 1).all()
    assert wk.euclidean_distance([1e9], [[1e9 + 1]]).tolist() == [1]


@pytest.mark.parametrize("n", QUERY_COUNTS)
def test_zero_vectors_are_invalid_and_nan_stays(n):
    x = gaussian(50, 6)
    x[1], x[45, 2] = 0, np.nan
    for options in ({}, {"invalid": -2.0}):
        scores = wk.cosine_similarity(x[:n], x, **options)
        assert (np.delete(scores[1], 45) == options.get("invalid", 0)).all()
        assert (scores[:, 1] == options.get("invalid", 0)).all()
        assert np.isnan(scores[:, 45]).all() and np.isnan(scores).sum() == n


def test_normalized_is_a_plain_dot_product():
    x = gaussian(30, 8)
    x[4] = 0
    scores = wk.cosine_similarity(x[:3], x, normalized=True, invalid=-2)
    np.testing.assert_array_equal(scores, wk.dot_product(x[:3], x))


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("n", QUERY_COUNTS)
def test_mixed_widths(profile, place, n):
    store, dims = gaussian(6000, 12), np.random.default_rng(0).choice([0, 5, 8, 12], 6000)
    store[dims < 12, 8:] = np.nan  # padding is never read
    for width in (5, 8, 12, 13):
        queries = gaussian(n, width, 1)
        expected = np.full((n, len(store)), -2.0)
        if width <= 12:
            expected[:, dims == width] = 1 - exact(queries, store[dims == width, :width], "cosine")
        scores = wk.cosine_similarity(place(queries), place(store), dims=place(dims), invalid=-2)
        np.testing.assert_allclose(scores, expected, atol=1e-5)


def test_bad_dims():
    x = gaussian(3, 4)
    for dims, message in [([4, 4], r"shape \(3,\)"), ([4, 5, 4], r"dims\[1\] is 5"), ([4, 4, -1], "is -1")]:
        with pytest.raises(ValueError, match=message):
            wk.cosine_similarity(x[0], x, dims=dims)


@pytest.mark.parametrize("place", PLACES)
def test_normalize(profile, place):
    x = gaussian(3000, 13)
    expected = unit(x.astype(np.float64))
    x[1] *= 1e30
    x[2] *= 1e-30
    x[3] = expected[3] = 0
    given = place(x.copy())
    np.testing.assert_allclose(wk.normalize(given), expected, atol=1e-6)
    np.testing.assert_allclose(wk.normalize(given[5]), expected[5], atol=1e-6)
    np.testing.assert_array_equal(given, x)
    wk.normalize(given[1000:], out=given[1000:])
    np.testing.assert_array_equal(given[:1000], x[:1000])
    assert wk.normalize(given, out=given) is given
    np.testing.assert_allclose(given, expected, atol=1e-6)
    with pytest.raises(ValueError, match="shares its memory"):
        wk.normalize(given[1:], out=given[:-1])


def test_normalize_into_other_arrays():
    x = gaussian(10, 6).astype(np.float64) * 1e200
    expected = unit(x / 1e200)
    for out in (wk.to_device(np.zeros((10, 6))), np.zeros((6, 10), np.float32).T, x):
        assert wk.normalize(x, out=out) is out
        np.testing.assert_allclose(out, expected, atol=1e-6)
    whole = np.ones((2, 2), int)
    with pytest.raises(ValueError, match="dtype float32 or float64, got int64"):
        wk.normalize(whole, out=whole)
