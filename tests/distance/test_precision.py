"""The precision contract, on inputs that break shortcuts."""

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import assert_distances, exact, gaussian

MINKOWSKI_FAMILY = [(name, {}) for name in ("euclidean", "sqeuclidean", "cityblock", "chebyshev")] + [
    ("minkowski", {"p": p}) for p in (0.5, 3)
]
family = pytest.mark.parametrize(("metric", "options"), MINKOWSKI_FAMILY, ids=str)


@family
@pytest.mark.parametrize(
    ("offset", "dtype"),
    [
        (30_000, np.float32),
        (1e9, np.float64),
        (2**62, np.int64),
        (2**64 - 2, np.uint64),
        (-(2**31), np.int32),
    ],
)
def test_neighbours_far_from_the_origin_are_one_apart(metric, options, offset, dtype):
    a, b = np.array([[offset]], dtype), np.array([[offset + 1]], dtype)
    assert wk.cdist(a, b, metric, **options) == 1
    assert wk.pdist(np.vstack([a, b]), metric, **options) == 1


def test_only_columns_with_an_offset_are_shifted():
    x = gaussian(50, 3).astype(np.float64) * [1, 1e-3, 1] + [1.7e9, 0, -4e12]
    x[9, 0] = np.nan
    assert_distances(wk.cdist(x, x), x, x, "euclidean")


def test_nearest_rows_of_offset_data_do_not_depend_on_the_batch():
    x = gaussian(1100, 128) + 1000
    distances = wk.cdist(x, x)
    truth = np.argsort(exact(x, x, "euclidean"), axis=1)[:, :5]
    np.testing.assert_array_equal(np.argsort(distances, axis=1)[:, :5], truth)
    for batch in (1, 19, 65):
        np.testing.assert_array_equal(wk.cdist(x[7 : 7 + batch], x), distances[7 : 7 + batch])


def test_self_distances():
    x = gaussian(1100, 128)
    euclidean, cosine = wk.cdist(x, x), wk.cdist(x, x, "cosine")
    assert not euclidean.diagonal().any()
    assert cosine.min() >= 0
    assert cosine.diagonal().max() <= 1e-5
    np.testing.assert_array_equal(euclidean, euclidean.T)
    np.testing.assert_array_equal(cosine, cosine.T)


def test_uint8_does_not_wrap():
    a, b = np.array([[10, 200]], np.uint8), np.array([[20, 100]], np.uint8)
    assert wk.cdist(a, b).item() == pytest.approx(100.499, abs=1e-3)
    assert wk.cdist(a, b, "cityblock") == 110
    assert wk.cdist(a, b, "cosine").item() == pytest.approx(0.01085, abs=1e-5)


@pytest.mark.parametrize(
    ("a", "b", "dtype"),
    [
        (2**24, 2**24 + 1, np.int32),
        (2**63 - 2, 2**63 - 1, np.int64),
        (2**60, 2**60 + 1, np.uint64),
        (0.1, np.nextafter(0.1, 1), np.float64),
        (1e300, 1e301, np.float64),
        (0, 1e-300, np.float64),
        (0, 1e-44, np.float32),
    ],
)
def test_hamming_compares_the_original_values(a, b, dtype):
    x = np.array([[a, a], [a, b], [b, b]], dtype)
    np.testing.assert_array_equal(wk.pdist(x, "hamming"), [0.5, 1, 0.5])
    np.testing.assert_array_equal(wk.cdist(x[:1], x, "hamming"), [[0, 0.5, 1]])


@pytest.mark.parametrize(("rows", "dim"), [(3000, 401), (140_000, 3)])
def test_hamming_of_many_values_that_float32_would_merge(rows, dim):
    values = [0.0, -0.0, np.nan, np.inf, -np.inf, 1e-300, *(0.1 + 1e-16 * np.arange(4))]
    x = np.random.default_rng(0).choice(values, (rows, dim))
    queries = x[-3:]
    expected = (queries[:, None] != x).mean(axis=2).astype(np.float32)
    np.testing.assert_array_equal(wk.cdist(queries, x, "hamming"), expected)


def test_equality_metrics_on_mixed_and_special_values():
    np.testing.assert_array_equal(
        wk.cdist(wk.to_device([[2**24]]), [[2**24], [2**24 + 1]], "hamming"), [[0, 1]]
    )
    x = np.array([[0.0, np.nan, 0.1, 1e-300], [-0.0, np.nan, 0.1, 0]])
    for metric in ("hamming", "jaccard"):
        assert_distances(wk.cdist(x, x, metric), x, x, metric)


def test_count_ratios_are_correctly_rounded():
    rows = np.tri(400, 399, -1, dtype=bool)
    for metric in ("hamming", "jaccard"):
        np.testing.assert_array_equal(
            wk.cdist(rows, rows, metric), exact(rows, rows, metric).astype(np.float32)
        )


@family
@pytest.mark.parametrize("dim", [128, 335, 768, 4096])
def test_rounding_that_adds_up_one_way(metric, options, dim):
    constant = np.linspace(0.1, 1.9, 40, dtype=np.float32)[:, None] * np.ones(dim, np.float32)
    # A large first term, then terms that each round to nothing in a running sum.
    swamped = np.full((2, dim), [[0.99 * 2.0**-24], [0.99 * 2.0**-12]], np.float32)
    swamped[:, 0] = 1
    a, b = np.vstack([constant, swamped]), np.zeros((1, dim), np.float32)
    assert_distances(wk.cdist(a, b, metric, **options), a, b, metric, **options)


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
@pytest.mark.parametrize("dim", [768, 4096])
def test_angles_of_binary_rows(metric, dim):
    x = np.random.default_rng(0).random((60, dim)) < np.linspace(0.02, 0.99, 60)[:, None]
    assert_distances(wk.cdist(x, x, metric), x, x, metric)


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
@pytest.mark.parametrize("dim", [192, 335, 384, 768])
def test_angles_of_rows_with_a_dominant_feature(metric, dim):
    # The other terms pass through every size at which they all round the same way.
    x = np.ones((500, dim), np.float32)
    x[:, 0] = np.arange(500, 1000)
    assert_distances(wk.cdist(x, x, metric), x, x, metric)


@pytest.mark.parametrize("p", [2, 3, 4])
def test_equal_integer_sums_give_equal_bits(p):
    grid = np.indices((13, 13, 13)).reshape(3, -1).T
    distances = wk.cdist(grid, [[0, 0, 0]], "minkowski", p=p)[:, 0]
    _, first, same = np.unique((grid**p).sum(axis=1), return_index=True, return_inverse=True)
    np.testing.assert_array_equal(distances, distances[first][same])


def test_roots_of_perfect_squares_are_exact():
    x = np.arange(4096, dtype=np.float32)[:, None]
    np.testing.assert_array_equal(wk.cdist(x, [[0]]), x)


@pytest.mark.parametrize("p", [200, 1e6, 1e300])
def test_large_p_does_not_overflow(p):
    assert wk.cdist([[0, 0]], [[3, 400]], "minkowski", p=p) == 400


@pytest.mark.parametrize("p", [0.05, 0.3, 0.99, 1.01, 2.5, 32, 33])
def test_minkowski_over_p(p):
    a, b = gaussian(20, 30) * 1e-3, gaussian(25, 30, 1) * 1e-3
    assert_distances(wk.cdist(a, b, "minkowski", p=p), a, b, "minkowski", p=p)


@family
@pytest.mark.parametrize("place", [np.asarray, wk.to_device])
def test_rows_of_very_different_magnitudes(profile, metric, options, place):
    scales = [1e17, 1, 1e-17] if metric == "sqeuclidean" else [1e33, 1e20, 1, 1e-25, 1e-30]
    x = gaussian(140, 20)
    x[-3 * len(scales) :] *= np.repeat(scales, 3).astype(np.float32)[:, None]
    assert_distances(wk.cdist(place(x), x, metric, **options), x, x, metric, **options)
    assert_distances(wk.pdist(place(x), metric, **options), x, x, metric, **options)


def test_the_ends_of_float32():
    np.testing.assert_allclose(
        wk.cdist([[2e38, 0]], [[0, 2e38], [-2e38, 0]]), [[8**0.5 * 1e38, np.inf]], 1e-6
    )
    np.testing.assert_allclose(
        wk.cdist(np.full((1, 900), 1e-20), np.zeros((1, 900)), "sqeuclidean"), 9e-38, 1e-5
    )
    largest_root = np.nextafter(np.float32(2**64), np.float32(0))
    np.testing.assert_allclose(wk.cdist([[largest_root]], [[0]]), largest_root, 1e-6)
    huge = 2.0**100
    np.testing.assert_array_equal(wk.cdist([[huge, huge]], [[huge, -huge], [2, 0]], "dot"), [[0, -2 * huge]])


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
@pytest.mark.parametrize(
    ("scale", "dtype"),
    [(1e20, "f4"), (1e-25, "f4"), (5e37, "f4"), (1e-41, "f4"), (1e250, "f8"), (1e-250, "f8")],
)
def test_angles_ignore_scale(metric, scale, dtype):
    x = gaussian(9, 40).astype(np.float64)
    scaled = (x * scale).astype(dtype)
    assert_distances(wk.cdist(scaled, x, metric), scaled.astype(np.float64) / scale, x, metric)


@pytest.mark.parametrize(
    ("offset", "dtype"), [(10**6, np.float32), (10**12, np.float64), (-(2**62), np.int64)]
)
def test_correlation_ignores_a_large_offset(offset, dtype):
    x = np.random.default_rng(0).integers(-50, 50, (8, 33))
    assert_distances(wk.pdist((x + offset).astype(dtype), "correlation"), x, x, "correlation")


@pytest.mark.filterwarnings(
    "ignore::RuntimeWarning:scipy", "ignore::RuntimeWarning:numpy", "ignore::RuntimeWarning:tests"
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("metric", "options"),
    MINKOWSKI_FAMILY + [(name, {}) for name in ("cosine", "correlation", "hamming", "jaccard", "dot")],
    ids=str,
)
def test_nan_inf_zero_and_constant_rows_follow_scipy(metric, options, dtype):
    x = np.array([[1, 2, 4], [np.nan, 1, 2], [np.inf, 1, 2], [1, -np.inf, 2], [0, 0, 0], [3, 3, 3]], dtype)
    assert_distances(wk.cdist(x, x, metric, **options), x, x, metric, **options)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ([1e38, 1, 0], [0, 1, 1e38], -1),
        ([1e30, 1e-32], [0, 1e32], -1),
        ([1e30, 1e-9, 0], [0, 1e-9, 1e30], -1e-18),
        ([1e30, 1e30], [1e30, -1e30], 0),
        ([3e38, 3e38, -3e38], [1, 1, 1], -3e38),
        ([3e38, 3e38], [3e38, 1], -np.inf),
    ],
)
def test_dot_of_rows_that_mix_magnitudes(a, b, expected):
    assert wk.cdist([a], [b], "dot").item() == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "dot"])
@pytest.mark.parametrize("extreme", [1e-13, 1e25])
def test_an_extreme_row_changes_no_other_result(metric, extreme):
    x = gaussian(60, 100)
    x[-1, 0] = extreme
    np.testing.assert_array_equal(wk.cdist(x, x, metric)[:-1, :-1], wk.cdist(x[:-1], x[:-1], metric))


def test_hamming_between_signed_and_unsigned_integers():
    unsigned = np.array([[2**53], [2**53 + 1], [2**64 - 1]], np.uint64)
    np.testing.assert_array_equal(wk.cdist([[2**53 + 1], [-1]], unsigned, "hamming"), [[1, 0, 1], [1, 1, 1]])


def test_huge_integers_and_floats_share_a_shift():
    got = wk.cdist([[2**60 + 100], [2**60], [2**60 + 1024]], [[2.0**60], [2.0**60 + 1024]])
    assert got.tolist() == [[100, 924], [0, 1024], [1024, 0]]
