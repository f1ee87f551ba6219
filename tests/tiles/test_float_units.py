"""Products of floats on matrix units must keep the error bounds that they have in registers."""

from functools import partial

import numpy as np
import pytest

import wgpukernels as wk
from tests.conftest import WEBGPU_DEFAULTS
from tests.factorization.test_nmf import LOSSES, problem, reference
from tests.support import assert_distances, exact, gaussian
from tests.tiles.support import (
    APPLE,
    DEEP_HALF,
    HALVES,
    HARD,
    LAVAPIPE_HALF,
    NVIDIA,
    NVIDIA_HALF,
    SINGLES,
    SMALL_TILES,
    with_near_copies,
)
from wgpukernels.diagnostics.checks import distances, fits
from wgpukernels.metrics.halves import LONGEST_ROW
from wgpukernels.metrics.table import METRICS
from wgpukernels.runtime.device import current_device
from wgpukernels.runtime.limits import Limits
from wgpukernels.runtime.tuning.table import Tuning
from wgpukernels.tiles.tile_loop import TileLoop

KINDS = {"float16": HALVES, "float32": SINGLES}
# Lavapipe has no units like these, and an imitation is slow to compile.
imitated = partial(pytest.param, marks=pytest.mark.slow)
either_kind = pytest.mark.parametrize("units", ["float16", imitated("float32")], indirect=True)
float32_only = pytest.mark.parametrize("units", [imitated("float32")], indirect=True)


@pytest.fixture(autouse=True)
def any_size(tune):
    tune(float_units=True, expansion_terms=0, expansion_rows=0, expansion_cancelled_share=1)
    tune(expansion_units_share=1)


@pytest.fixture
def units(request, use_units):
    """Leave the device units of one kind, and fail the test if nothing ran on them."""
    launched = use_units(*KINDS[request.param])
    yield launched
    assert launched


def resident(x, y, metric, **options):
    return np.asarray(wk.cdist(wk.to_device(x), wk.to_device(y), metric, **options))


def assert_symmetric_distances(x, metric, **options):
    found = resident(x, x, metric, **options)
    assert_distances(found, x, x, metric, **options)
    np.testing.assert_array_equal(found, found.T)


def assert_exact_integer_sums(x):
    small = exact(x, x, "sqeuclidean") < 2**24
    np.testing.assert_array_equal(resident(x, x, "euclidean")[small], wk.cdist(x, x)[small])


@pytest.mark.parametrize(
    ("shape", "fields"),
    [
        imitated(NVIDIA_HALF, {}),
        (LAVAPIPE_HALF, {}),
        imitated(APPLE, {"light_threads": (8, 16)}),
        (DEEP_HALF, SMALL_TILES),
    ],
    ids=["NVIDIA", "lavapipe", "Apple", "small tiles"],
)
@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_every_shape_fills_parts_of_patches(use_units, tune, shape, fields, metric):
    launched, x = use_units(shape), with_near_copies(70)
    tune(expansion_dim=0, **fields)
    whole = wk.to_device(x)
    assert_distances(wk.cdist(whole[3:], whole[:131], metric), x[3:], x[:131], metric)
    assert_distances(wk.pdist(whole[1:], metric), x[1:], x[1:], metric)
    assert len(launched) == 2


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_patches_that_start_inside_a_page(tiny, use_units, tune, metric):
    tune(float_units=True, expansion_terms=0, expansion_rows=0, expansion_dim=0, **SMALL_TILES)
    tune(expansion_units_share=1)
    launched, x = use_units(*HALVES), gaussian(300, 40)
    x[250:] = x[:50]
    assert_symmetric_distances(x, metric)
    assert_distances(wk.pdist(wk.to_device(x), metric), x, x, metric)
    assert len(launched) > 4


@either_kind
@pytest.mark.parametrize("metric", ["cosine", "correlation"])
@pytest.mark.parametrize("dim", [2, 33, 192, 335, 768])
def test_angles_whose_rounding_adds_up_one_way(units, metric, dim):
    rng = np.random.default_rng(dim)
    binary = rng.random((40, dim)) < np.linspace(0.02, 0.99, 40)[:, None]
    dominated = np.ones((64, dim))
    dominated[:, 0] = np.linspace(500, 1000, 64).round()
    x = np.vstack([binary, dominated, np.eye(3, dim), gaussian(20, dim)]).astype(np.float32)
    assert_symmetric_distances(x, metric)


@either_kind
@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_angles_of_extreme_and_special_rows(units, metric):
    x = gaussian(12, 40)
    x[:4] *= np.float32([[1e20], [1e-25], [5e37], [1e-41]])
    x[4, 3], x[5, 39], x[6], x[7], x[8] = np.nan, -np.inf, 0, 3, x[8].round() + 1e6
    assert_distances(resident(x, x, metric), x, x, metric)


@either_kind
def test_weighted_angles(units):
    x, weights = gaussian(70, 40), np.logspace(-6, 6, 40) * (np.arange(40) % 7 > 0)
    assert_symmetric_distances(x, "cosine", w=weights)


@pytest.mark.parametrize("dim", [4096, LONGEST_ROW])
def test_long_rows_on_the_adapters_own_units(use_units, dim):
    """An imitation would pass lavapipe's loop budget, so with no such units these run in registers."""
    shapes = [each for each in HALVES + SINGLES if each in current_device().limits.matrix_shapes]
    launched = use_units(*shapes or [NVIDIA])
    x = np.random.default_rng(0).random((70, dim)) < np.linspace(0.02, 0.99, 70)[:, None]
    x = np.vstack([x, np.ones((30, dim))]).astype(np.float32)
    x[70:, 0] = np.geomspace(2, 20_000, 30)
    for metric in ("cosine", "correlation", "euclidean"):
        assert_symmetric_distances(x, metric)
    assert bool(launched) == bool(shapes)


@either_kind
@pytest.mark.parametrize("dim", [256, 768])
@pytest.mark.parametrize("offset", [0, 1000])
def test_euclidean_pairs_that_cancel(units, dim, offset):
    assert_symmetric_distances(with_near_copies(dim) + offset, "euclidean")


@either_kind
@pytest.mark.parametrize("name", HARD)
def test_euclidean_data_that_the_sample_misses(units, name):
    assert_symmetric_distances(HARD[name][::2], "euclidean")


@either_kind
def test_euclidean_rounding_that_adds_up_one_way(units):
    rng = np.random.default_rng(0)
    signs = np.where(rng.random((64, 768)) < np.linspace(0, 1, 64)[:, None], 1, -1)
    x = (signs * rng.uniform(0.5, 1, (64, 1))).astype(np.float32)[rng.permutation(64)]
    x[::2] = gaussian(32, 768) * np.logspace(-3, 3, 32)[:, None]
    assert_symmetric_distances(x, "euclidean")


@either_kind
@pytest.mark.parametrize("span", [4, 256, 400])
def test_integer_sums_stay_exact(units, span):
    x = np.random.default_rng(0).integers(0, span, (64, 768)).astype(np.float32) + 5000
    x[:4] = 5000 + span // 2
    x[:4, 0] += [2049, 2051, 2053, -1999]  # float16 holds only the last
    assert_exact_integer_sums(x)


@either_kind
def test_integer_sums_stay_exact_where_products_are_large(units):
    x = gaussian(64, 1536) + np.tile([-0.8, -0.8, 0.8, 0.8], 16)[:, None] * gaussian(1, 1536, 1)
    x = (x * np.random.default_rng(0).uniform(40, 60, (64, 1))).round().astype(np.float32)
    assert_exact_integer_sums(x)


@either_kind
def test_scores(units):
    x = gaussian(70, 40)
    x[5] = 0
    expected = np.nan_to_num(1 - exact(x, x, "cosine"), nan=-2)
    found = wk.cosine_similarity(wk.to_device(x), wk.to_device(x), invalid=-2)
    np.testing.assert_allclose(np.asarray(found), expected, rtol=0, atol=1e-5)


@float32_only
def test_dot_and_its_rescue(units):
    x = gaussian(70, 100) * np.logspace(-8, 8, 100, dtype=np.float32)
    assert_symmetric_distances(x, "dot")
    x = np.zeros((70, 100), np.float32)
    x[66:68, :2] = [[2.0**100, 2.0**100], [2.0**100, -(2.0**100)]]
    assert resident(x, x, "dot")[66, 66:68].tolist() == [-np.inf, 0]


@float32_only
@pytest.mark.parametrize("fields", [{}, SMALL_TILES], ids=["one tile", "four tiles"])
@pytest.mark.parametrize("loss", LOSSES)
def test_nmf_follows_scikit_learn(units, tune, loss, fields):
    tune(**fields)
    for n, m, rank in ((150, 140, 70), (9, 2500, 4)):
        v, init = problem(n, m, rank)
        fit, (w, h, _) = wk.nmf(v, rank, loss=loss, max_iter=2, init=init), reference(v, init, loss, 2)
        np.testing.assert_allclose(fit.w, w, rtol=1e-4, atol=1e-12)
        np.testing.assert_allclose(fit.h, h, rtol=1e-4, atol=1e-12)


@either_kind
def test_selftest_checks_them(units):
    for check in (*distances.checks(), *fits.checks()):
        if "matrix units" in check.name and "kmeans" not in check.name:
            assert check.measure() <= check.limit
    assert set(units) >= {"pairs", "expand"}
    assert ("product" in units) == (current_device().limits.matrix_shapes[0] in SINGLES)


def test_calls_that_cannot_gain_or_keep_their_bound_stay_in_registers(use_units, tune):
    launched, x = use_units(*HALVES), gaussian(70, 259)
    wk.cdist(x, x, "cosine")
    wk.knn(wk.to_device(x), wk.to_device(x), 3, "cosine")
    resident(x, x, "dot")
    resident(x, x, "cityblock")
    wk.nmf(np.abs(x), 3, max_iter=1)
    tune(expansion_units_share=Tuning.expansion_units_share)
    resident(x, x, "euclidean")
    tune(expansion_rows=71)
    resident(x, x, "cosine")
    tune(expansion_rows=0, float_units=False)
    resident(x, x, "cosine")
    assert not launched


def test_float32_units_are_chosen_before_halves():
    def chosen(*shapes, dim=768):
        granted = WEBGPU_DEFAULTS | {"max-compute-workgroup-storage-size": 32 << 10}
        limits, tuning = Limits.of(granted, "DiscreteGPU", shapes), Tuning()
        found = TileLoop.of(tuning, METRICS["cosine"].formula, dim).on_float_units(limits, tuning, dim).units
        return found and found.shape

    assert chosen(NVIDIA, NVIDIA_HALF) == NVIDIA_HALF
    assert chosen(LAVAPIPE_HALF, APPLE) == chosen(APPLE, dim=100_000) == APPLE
    assert not chosen(NVIDIA_HALF, dim=LONGEST_ROW + 1)
    assert not chosen(NVIDIA, NVIDIA_HALF._replace(result="f16"))
