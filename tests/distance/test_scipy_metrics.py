"""All of SciPy's metrics and their options, with SciPy's cdist and pdist as the oracle."""

import warnings

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial import distance
from sklearn.datasets import load_digits

import wgpukernels as wk
from tests.support import assert_distances, assert_nearest, exact, gaussian
from wgpukernels.metrics.table import METRICS

NAMES = sorted(distance._METRICS)
BOOLEAN = ["dice", "hamming", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
NEW = [*BOOLEAN, "braycurtis", "canberra", "jensenshannon", "mahalanobis", "seuclidean"]
WEIGHTED = [(name, {}) for name in NAMES if name not in ("jensenshannon", "mahalanobis", "seuclidean")] + [
    ("minkowski", {"p": p}) for p in (0.5, 3, 200)
]
SPECIAL = np.array(
    [[1, 2, 4], [np.nan, 1, 2], [np.inf, 1, 2], [1, -np.inf, 2], [0, 0, 0], [3, 3, 3], [0, 1, -1], [0, 5, 1]]
)


def sparse(rows, dim, seed=0):
    return np.maximum(gaussian(rows, dim, seed), 0)


def weights(dim):
    return np.where(np.arange(dim) % 5 == 3, 0, np.exp(3 * gaussian(1, dim, 9)[0].astype(np.float64)))


def test_every_name_and_alias_is_scipys():
    assert set(NAMES) <= set(METRICS)
    x = sparse(9, 3) + (np.arange(9) % 2)[:, None]
    for alias, info in distance._METRIC_ALIAS.items():
        np.testing.assert_array_equal(wk.pdist(x, alias.upper()), wk.pdist(x, info.canonical_name))


@pytest.mark.parametrize("metric", NAMES)
def test_random_shapes_dtypes_and_layouts(metric):
    rng = np.random.default_rng(0)
    layouts = [np.asarray, np.asfortranarray, lambda x: np.repeat(x, 2, axis=1)[:, ::2], wk.to_device]
    for seed, dtype in enumerate([bool, np.uint8, ">i4", np.int64, np.float16, np.float32, ">f8", bool]):
        dim = rng.choice([2, 5, 31, 32, 33, 70])
        a, b = ((4 * sparse(rng.integers(70, 140), dim, seed + more)).astype(dtype) for more in (0, 50))
        left, right = (layouts[rng.integers(4)](x) for x in (a, b))
        assert_distances(wk.cdist(left, right, metric), a, b, metric)
        if metric in ("seuclidean", "mahalanobis"):  # stacking a with itself would change the defaults
            np.testing.assert_allclose(wk.pdist(left, metric), distance.pdist(a, metric), 1e-5, 1e-5)
        else:
            assert_distances(wk.pdist(left, metric), a, a, metric)


@pytest.mark.parametrize("metric", BOOLEAN)
def test_bits_are_counted_exactly_in_any_form(profile, metric):
    x = np.random.default_rng(0).random((600, 250)) < np.linspace(0, 1, 600)[:, None]
    expected = exact(x[::7], x, metric).astype(np.float32)
    for left, right in ((x, x), (wk.to_device(x), x), (x.astype(np.int64), wk.to_device(x))):
        left = wk.to_device(x[::7]) if isinstance(left, wk.DeviceArray) else left[::7]
        np.testing.assert_array_equal(wk.cdist(left, right, metric), expected)


@pytest.mark.parametrize(("metric", "options"), WEIGHTED, ids=str)
def test_weights(defaults, metric, options):
    for dim in (3, 450):
        a, b, given = sparse(70, dim).round(1), sparse(66, dim, 1).round(1), options | {"w": weights(dim)}
        if options.get("p") == 200:  # float64 itself would overflow
            a, b = 1 + a / 2, b / 8
        assert_distances(wk.cdist(a, wk.to_device(b), metric, **given), a, b, metric, **given)
    for given in ([0, 1, 2], [0, 0, 0], [np.nan, 1, 1]):
        if options.get("p") != 200:
            given = options | {"w": np.array(given, float)}
            assert_distances(wk.cdist(SPECIAL, SPECIAL, metric, **given), SPECIAL, SPECIAL, metric, **given)


def test_weights_keep_near_rows_whole_numbers_and_extreme_scales(tiny):
    near = 1000 + gaussian(300, 60) * np.float32(1e-3)
    assert_distances(wk.pdist(near, w=weights(60)), near, near, "euclidean", w=weights(60))
    whole, w = np.random.default_rng(0).integers(0, 50, (2, 40, 6)), [1, 2, 3, 0, 7, 100]
    for metric in ("sqeuclidean", "cityblock", "hamming", "braycurtis"):
        np.testing.assert_array_equal(wk.cdist(*whole, metric, w=w), exact(*whole, metric, w=w).astype("f4"))
    for scale, weight in ((1e25, 1e-60), (1e-25, 1e60), (1e25, 3), (1e-25, 3)):
        x, w = gaussian(9, 4) * np.float32(scale), np.full(4, weight)
        assert_distances(wk.pdist(x, w=w), x, x, "euclidean", w=w)
        assert_distances(wk.cdist(x, x, "seuclidean"), x, x, "seuclidean")


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
@pytest.mark.parametrize(("large", "weight"), [(1.7e9, 0), (1e60, 0), (1e6, 1e-13)])
def test_a_large_column_of_no_weight_sets_no_scale(metric, large, weight):
    x, w = np.random.default_rng(0).random((6, 5)), [weight, 1, 1, 1, weight]
    x[:, [0, -1]] *= large
    assert_distances(wk.pdist(x, metric, w=w), x, x, metric, w=w)


def test_weights_at_their_extremes():
    a, b = np.random.default_rng(0).random((2, 3, 100), np.float32)
    for p, weight in ((0.05, 0.01), (2.5, 1e-60), (2.5, 1e60), (150.5, 1e-3)):
        options = {"p": p, "w": np.full(100, weight)}
        assert_distances(wk.cdist(a, b, "minkowski", **options), a, b, "minkowski", **options)
    assert wk.cdist([[2**24, 0]], [[2**24 + 1, 0]], "dice", w=[1, 1]) == np.float32(1 / 3)
    huge = np.float32([[1e30, 0], [1e30, 1]])
    with pytest.raises(ValueError, match="column 0 of X, once weighted, is past"):
        wk.pdist(huge, w=[1e20, 1])
    with pytest.raises(ValueError, match="once weighted"):
        wk.knn(wk.to_device(huge), wk.to_device(huge), 1, w=[1e20, 1])


@pytest.mark.parametrize("beside", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("huge", [1e30, -1e30])
def test_a_non_finite_value_does_not_hide_a_weighted_overflow(huge, beside):
    with pytest.raises(ValueError, match="column 1 of X, once weighted, is past"):
        wk.pdist(np.float32([[0, huge], [1, huge], [2, beside]]), w=[1, 1e20])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", NEW)
def test_nan_inf_zero_and_empty_input(metric, dtype):
    x = SPECIAL.astype(dtype)
    given = {"seuclidean": {"V": [1, 2, 3]}, "mahalanobis": {"VI": np.eye(3)}}.get(metric, {})
    got, expected = wk.cdist(x, x, metric, **given), exact(x, x, metric, **given)
    np.testing.assert_allclose(got, expected, 1e-5)
    for a, b in ((x, x), (x[:, :0], x[:, :0]), (x[:0], x[4:]), (x[:1], x[:0])):
        if metric == "mahalanobis" and len(a) + len(b) <= 3:
            with pytest.raises(ValueError, match="observations"):
                wk.cdist(a, b, metric)
        else:
            np.testing.assert_allclose(wk.cdist(a, b, metric), exact(a, b, metric), 1e-5)


@pytest.mark.parametrize("metric", ["braycurtis", "canberra", "jensenshannon"])
@pytest.mark.parametrize("scale", [1e-30, 1e25, 8e37])
def test_values_near_the_ends_of_float32(metric, scale):
    x = np.minimum(sparse(40, 50), 4) * np.float32(scale)
    x[::3] = sparse(14, 50)
    assert_distances(wk.cdist(x, x, metric), x, x, metric)
    assert_nearest(wk.knn(x[:5], x, 3, metric), x[:5], x, metric)


def test_dice_multiplies_values_that_are_not_boolean():
    np.testing.assert_allclose(wk.cdist([[2, 0.5]], [[3, 1]], "dice"), [[-1]])
    np.testing.assert_allclose(wk.cdist([[1e30, 0]], [[3e30, 1]], "dice"), [[-1.5e30]], 1e-6)


@pytest.mark.parametrize("dim", [2, 50, 4096])
def test_jensen_shannon_of_near_distributions(dim):
    p = sparse(1, dim) + np.float32(0.01)
    x = p * np.exp(gaussian(60, dim, 1) * np.geomspace(1e-7, 10, 60)[:, None]).astype(np.float32)
    assert_distances(wk.cdist(p, x, "js"), p, x, "jensenshannon")
    assert not wk.cdist(x, x, "js").diagonal().any()


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_scales_come_from_all_rows_however_they_are_tiled(tiny, metric):
    mixing = gaussian(6, 6, 2) * np.geomspace(1e-6, 1e6, 6)
    a, b = (
        gaussian(rows, 6, rows) @ mixing * spread + 1e8 * mixing[0] for rows, spread in ((3000, 1), (9, 5))
    )
    np.testing.assert_allclose(wk.cdist(a, b, metric), distance.cdist(a, b, metric), 1e-5)


def test_given_scales():
    a, b, root = gaussian(30, 5), gaussian(20, 5, 1), gaussian(5, 5, 2).astype(np.float64)
    for variances in ([1, 2, 3, 4, 5], [0, 1, 1, 1, np.inf], [-3, 1, 1, 1, 1]):
        expected = exact(a, b, "seuclidean", V=variances)
        np.testing.assert_allclose(wk.cdist(a, b, "seuclidean", V=variances) ** 2, expected**2, 1e-5, 1e-5)
    for inverse in (root @ root.T, root[:, :2] @ root[:, :2].T, root):
        expected = exact(a, b, "mahalanobis", VI=inverse)
        np.testing.assert_allclose(wk.cdist(a, b, "mahalanobis", VI=inverse) ** 2, expected**2, 1e-5, 1e-4)


def test_a_constant_column_is_named():
    x = gaussian(20, 4)
    x[:, 2] = 7
    with pytest.warns(RuntimeWarning, match="column 2 is constant"):
        assert np.isnan(wk.pdist(x, "seuclidean")).all()
    with pytest.raises(np.linalg.LinAlgError, match="column 2 is constant"):
        wk.pdist(x, "mahalanobis")
    with warnings.catch_warnings(action="ignore"), pytest.raises(ValueError, match="V positive"):
        wk.knn(x, x, 1, "seuclidean")


def test_bad_options():
    x = gaussian(9, 3)
    for metric, options, error, message in [
        ("euclidean", {"w": [1, 1]}, ValueError, r"w must have shape \(3,\)"),
        ("cosine", {"w": [1, -1, 1]}, ValueError, r"non-negative, and w\[1\] is -1"),
        ("euclidean", {"w": [1, 1e200, 1]}, ValueError, "w scales column 1 past"),
        ("euclidean", {"w": "abc"}, TypeError, "w must hold real numbers"),
        ("jensenshannon", {"w": [1, 1, 1]}, TypeError, "no argument 'w'"),
        ("euclidean", {"V": [1, 1, 1]}, TypeError, "no argument 'V'"),
        ("seuclidean", {"V": np.eye(3)}, ValueError, "V must have shape"),
        ("mahalanobis", {"VI": np.eye(4)}, ValueError, r"VI must have shape \(3, 3\)"),
    ]:
        with pytest.raises(error, match=message):
            wk.pdist(x, metric, **options)


@pytest.mark.parametrize(
    ("metric", "options"),
    [(name, {"w": weights(27)}) for name in ("euclidean", "cosine", "correlation", "yule", "braycurtis")]
    + [("minkowski", {"w": weights(27), "p": 1.5}), ("hamming", {}), ("dice", {})],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.slow
def test_searches_take_weights_and_bits(defaults, metric, options):
    x = sparse(2500, 27) if options else sparse(2500, 300) > 0.5
    for queries in (x[:3], x[:40]):
        found = wk.knn(queries, x, 6, metric, **options)
        assert_nearest(found, queries, x, metric, **options)
        offsets, _, ids = wk.radius_search(queries, x, found.distances[0, -1], metric, **options)
        nearer = found.ids[0][
            found.distances[0] < found.distances[0, -1]
        ]  # the rest are tied on the boundary
        np.testing.assert_array_equal(ids[: len(nearer)], nearer)
        assert set(found.ids[0]) <= set(ids[: offsets[1]])


@pytest.mark.parametrize("method", ["single", "ward", "average"])
def test_linkage_of_the_digits_gives_scipys_clusters(method):
    x = load_digits().data
    ours, theirs = (
        hierarchy.fcluster(hierarchy.linkage(module.pdist(x), method), 10, "maxclust")
        for module in (wk, distance)
    )
    assert len(set(theirs)) == 10
    np.testing.assert_array_equal(ours, theirs)
