"""float64 and int64 rows, against SciPy on the values as given."""

import itertools
from functools import partial

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import assert_close, assert_distances, exact, far_clusters, gaussian, tolerance
from tests.wide_values import assert_wide_calls

MINKOWSKI = [
    ("euclidean", {}),
    ("sqeuclidean", {}),
    ("cityblock", {}),
    ("chebyshev", {}),
    ("minkowski", {"p": 3}),
    ("minkowski", {"p": 0.5}),
]


@pytest.fixture(params=["exact", "rounded first"])
def route(request, tune):
    if request.param == "rounded first":
        tune(rounding_terms=0)


def test_near_pairs_far_from_the_origin(route):
    x = np.array([[0], [1e-3], [1e9], [1e9 + 1e-3]])
    assert wk.pdist(x)[-1] == np.float32(x[3, 0] - x[2, 0])
    assert wk.cdist([[0], [2**40]], [[1], [2**40 + 1]]).diagonal().tolist() == [1, 1]
    assert wk.euclidean_distance([2**40], [[1], [2**40 + 1]])[1] == 1


@pytest.mark.parametrize(("metric", "options"), MINKOWSKI)
def test_clusters_at_any_scale(route, metric, options):
    x = far_clusters(150, 11)
    assert_distances(wk.cdist(x[:70], x, metric, **options), x[:70], x, metric, **options)


@pytest.mark.parametrize("dim", [3, 100])
def test_chunks_and_condensed_results(profile, tune, dim):
    tune(rounding_terms=0)
    x = far_clusters(300, dim)
    dense = wk.cdist(x, x)
    assert_distances(dense, x, x, "euclidean")
    assert_distances(wk.pdist(x), x, x, "euclidean")
    np.testing.assert_array_equal(dense, dense.T)


def test_differences_are_exact_where_the_parts_of_a_value_change(route):
    """Powers of two, and the points where rounding to float32 turns, each with its float64 neighbours."""
    centres = np.array([1, 1 + 2.0**-24, 2 - 2.0**-24, 1 + 3 * 2.0**-24, 1 + 2.0**-38, 1.7])
    steps = np.array([0, 1, -1, 2**14, -(2**15), 2**28 + 1, -(2**29)]) * 2.0**-52
    values = (centres[:, None] + steps).ravel()
    x = np.concatenate([values, values * -(2.0**70), values * 2.0**-60, [0]])[:, None]
    np.testing.assert_allclose(wk.cdist(x, x, "cityblock"), np.abs(x - x.T), rtol=1e-5, atol=0)
    assert_distances(wk.cdist(x, x), x, x, "euclidean")


@pytest.mark.parametrize("dim", [768, 4096])
def test_one_constant_difference_in_long_rows(route, dim):
    x = np.array([0, 1e9 + 0.1, 1e9 + 0.101])[:, None] * np.ones(dim)
    assert_distances(wk.cdist(x, x, "cityblock"), x, x, "cityblock")


def test_the_longest_rows(defaults):
    x = far_clusters(6, 131_072)
    assert_distances(wk.pdist(x, "cityblock"), x, x, "cityblock")


def test_weights_and_scales(route):
    x, w = far_clusters(90, 5), np.array([0, 1e-9, 1, 3, 1e9])
    assert_distances(wk.cdist(x, x, w=w), x, x, "euclidean", w=w)
    np.testing.assert_allclose(
        wk.cdist(x, x, "seuclidean", V=w + 1), wk.cdist(x, x, w=1 / (w + 1)), rtol=1e-5
    )


def test_mahalanobis_far_from_its_centre(route):
    x = gaussian(90, 3).astype(np.float64) + np.arange(90)[:, None] % 3 * 1e6
    inverse = np.eye(3) + 0.5
    gaps = x[:, None] - x
    expected = np.sqrt(np.einsum("ijk,kl,ijl->ij", gaps, inverse, gaps))
    np.testing.assert_allclose(wk.cdist(x, x, "mahalanobis", VI=inverse), expected, rtol=1e-5)


def test_a_resident_operand_leaves_the_other_unrounded(route):
    stored = np.float32([[1e9, 0], [0, 1]])
    given = stored + np.array([0.25, 1e-12])
    assert_distances(np.asarray(wk.cdist(given, wk.to_device(stored))), given, stored, "euclidean")
    assert_distances(np.asarray(wk.cdist(wk.to_device(stored), given)), stored, given, "euclidean")


@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
def test_values_that_float32_holds_give_the_same_bits(route, metric):
    x = gaussian(70, 203)
    np.testing.assert_array_equal(wk.cdist(x.astype(np.float64), x, metric), wk.cdist(x, x, metric))


def test_special_values(route):
    x = np.array([[0.1, 0], [np.nan, 1], [np.inf, 1], [-np.inf, 1], [3e38, 0.1]])
    for metric in ("euclidean", "chebyshev"):
        assert_distances(wk.cdist(x, x, metric), x, x, metric)


@pytest.mark.parametrize("metric", ["euclidean", "chebyshev"])
@pytest.mark.parametrize("recorded_words", [0, 1 << 17])
def test_a_value_past_float32_is_refused_wherever_it_is(tune, metric, recorded_words):
    tune(recorded_words=recorded_words)
    for first, row in itertools.product([0.1, np.nan], [0, 2]):
        good = np.array([[first, 0], [1, 1], [2, 2]])
        bad = good.copy()
        bad[row, 0] = 1e39
        for name, call in {
            "XA": partial(wk.cdist, bad, good, metric),
            "XB": partial(wk.cdist, good, bad, metric),
            "X": partial(wk.pdist, bad, metric),
            "vectors": partial(wk.euclidean_distance, good[0], bad),
        }.items():
            with pytest.raises(ValueError, match=rf"{name} holds a value of magnitude 1e\+39"):
                call()


@pytest.mark.parametrize("metric", ["cosine", "correlation", "jensenshannon"])
def test_absolute_bounds_hold_for_the_values_given(metric):
    x = np.abs(far_clusters(60, 11))
    x = x[x.std(axis=1) > 1e-9 * x.max(axis=1)] if metric == "correlation" else x  # where SciPy is accurate
    assert_distances(wk.cdist(x, x, metric), x, x, metric)


@pytest.mark.parametrize("metric", ["braycurtis", "canberra"])
def test_ratios_keep_their_differences(metric):
    np.testing.assert_allclose(wk.cdist([[1.7e9]], [[1.7e9 + 30]], metric), 30 / (3.4e9 + 30), rtol=1e-6)
    x, w = far_clusters(1500, 11), np.arange(11.0)
    assert_wide_calls(x, metric, exact(x[:70], x, metric), 4e-5)
    assert_distances(wk.cdist(x[:60], -x[:60], metric, w=w), x[:60], -x[:60], metric, w=w)
    stored = np.float32(x[:60])
    assert_distances(np.asarray(wk.cdist(x[:60], wk.to_device(stored), metric)), x[:60], stored, metric)


@pytest.mark.parametrize("metric", ["braycurtis", "canberra"])
def test_ratios_at_the_edges_of_exponents_and_of_the_range(metric):
    values = (np.array([1, 2 - 2.0**-24])[:, None] + np.array([0, 1, -1, 2**15, -(2**29)]) * 2.0**-52).ravel()
    scales = [1, 2.0**70, 2.0**126.5, -(2.0**126.5)] + [1e-50, 2.0**-1022, 1e-320] * (metric == "canberra")
    x = np.append(np.outer(scales, values), [0, np.inf, np.nan])[:, None]
    assert_distances(wk.cdist(x, x, metric), x, x, metric)
    for call in (partial(wk.cdist, [[0.1]], [[0], [1e39]]), partial(wk.knn, [0.1], [[0], [1e39]], 1)):
        with pytest.raises(ValueError, match=r"holds a value of magnitude 1e\+39"):
            call(metric)


def test_products_are_within_their_further_bound():
    x = far_clusters(60, 11)
    expected, further = exact(x, x, "dot"), 2.0**-23 * np.abs(x) @ np.abs(x).T
    assert_close(wk.cdist(x, x, "dot"), expected, tolerance(x, x, "dot", expected) + further)


def test_dice_is_within_its_further_bound():
    near_one = 1 + 1e-9 * gaussian(60, 11).astype(np.float64)  # float32 loses all of 1 - x
    for x in near_one, far_clusters(60, 11):
        sums = (x[:, None] + x).sum(axis=2)
        expected = (x @ (1 - x).T + (1 - x) @ x.T) / sums  # SciPy keeps only 3 digits at 10**13
        further = 2.0**-22 * np.abs(x) @ np.abs(x).T / np.abs(sums)
        assert_close(wk.cdist(x, x, "dice"), expected, tolerance(x, x, "dice", expected) + further)


def test_hamming_streams_all_64_bits(profile):
    rng = np.random.default_rng(0)
    floats = rng.choice([0.0, -0.0, np.nan, 1e300, 1e-300, 2e-300, 1, 1 + 2.0**-52], (300, 70))
    for x in floats, rng.choice([0, -1, 2**32, 2**62, 2**62 + 1, 0x7FF8 << 48], (300, 70)):
        expected = (x[:, None] != x).mean(axis=2).astype(np.float32)
        np.testing.assert_array_equal(wk.pdist(x, "hamming"), expected[np.triu_indices(300, 1)])
        np.testing.assert_array_equal(wk.cdist(x[:9], x, "hamming"), expected[:9])
