"""Products of bytes on matrix units must give the same bits as in registers."""

import numpy as np
import pytest

import wgpukernels as wk
from tests.clustering.support import assert_consistent, assert_same
from tests.conftest import WEBGPU_DEFAULTS
from tests.neighbors.test_int8_prefilter import DATA, SUPPORTED
from tests.support import assert_nearest, assert_within, cone, filled, gaussian, nearest, recall
from tests.tiles.support import (
    APPLE,
    DEEP,
    INTEL,
    LAVAPIPE,
    LAVAPIPE_HALF,
    NVIDIA,
    NVIDIA_HALF,
    SINGLES,
    SMALL_TILES,
)
from wgpukernels.inputs.rows import Rows
from wgpukernels.metrics.table import METRICS
from wgpukernels.neighbors.int8_prefilter import int8_prefilter
from wgpukernels.runtime.device import current_device
from wgpukernels.runtime.limits import Limits
from wgpukernels.runtime.memory.transfer import download
from wgpukernels.runtime.submit.launcher import Batch
from wgpukernels.runtime.tuning.table import Tuning
from wgpukernels.tiles.packing import RIGHT

FLOATS = NVIDIA_HALF, LAVAPIPE_HALF, *SINGLES
# Each shape, with the fields that its vendor's tuning changes.
SHAPES = {
    "NVIDIA": (NVIDIA, {}),
    "NVIDIA, narrow": (NVIDIA._replace(n=8), {"light_threads": (4, 8)}),
    "NVIDIA, float16": (NVIDIA_HALF, {}),
    "lavapipe": (LAVAPIPE, SMALL_TILES),
    "lavapipe, float16": (LAVAPIPE_HALF, {}),
    "Intel": (INTEL, SMALL_TILES),
    "Apple": (APPLE, {"light_threads": (8, 16)}),
}


@pytest.fixture
def off_and_on(use_units, tune):
    """Give a function that yields a call's result with no units, and then with those of one of `shapes`."""

    def both(call, *shapes):
        on_units = use_units(*(shapes or (NVIDIA, LAVAPIPE, DEEP)))
        for wanted in (False, True):
            on_units.clear()
            tune(matrix_units=wanted)
            yield call()
            assert bool(on_units) == wanted

    tune(int8_prefilter=True, int8_terms=0, int8_queries=33, int8_rows_per_group=30, trial_unproven_share=1)
    return both


def assert_same_arrays(first, second):
    for one, other in zip(first, second, strict=True):
        np.testing.assert_array_equal(one, other)


def least_negated_products(queries, x):
    """Give the prefilter's bound for each group, and its grouping."""
    batch = Batch(current_device())
    prefilter = int8_prefilter(batch.device.limits, batch.tuning, METRICS["dot"], x.shape[1])
    left, right = (Rows("x", each).stage(batch, range(len(each))) for each in (queries, x))
    minima = batch.scratch(len(queries) * prefilter.groups_in(len(x)))
    batch.clear(minima)
    prefilter._replace(conclude="least").find_minima(
        batch, left, prefilter.pack(batch, right, RIGHT), len(x), minima.buffer
    )
    return download(batch, minima).view(np.float32).reshape(len(queries), -1), prefilter.grouping


def assert_exact_products(results, queries, x):
    """The rows are whole numbers whose peak is 127, so they are their own codes."""
    (plain, grouping), (found, _) = results
    np.testing.assert_array_equal(found, plain)
    expected, rows = np.full(found.shape, np.inf), np.arange(len(x))
    groups = rows // grouping.span * grouping.spacing + rows % grouping.spacing
    np.minimum.at(expected.T, groups, -x.astype(float) @ queries.T)
    np.testing.assert_allclose(found, expected, rtol=2.0**-21)  # a step of 1 may be an ulp off


@pytest.mark.parametrize("name", SHAPES)
def test_every_shape_gives_exact_products(name, off_and_on, tune):
    """The sizes leave parts of patches, of tiles and of the loop's last turn."""
    shape, fields = SHAPES[name]
    tune(**fields)
    for queries, rows, dim in ((33, 1, 1), (130, 300, 70), (256, 128, 128)):
        x = np.random.default_rng(dim).integers(-127, 128, (queries + rows, dim)).astype(np.float32)
        x[:, 0] = np.where(x[:, 0] < 0, -127, 127)
        a, b = x[:queries], x[queries:]
        assert_exact_products(off_and_on(lambda a=a, b=b: least_negated_products(a, b), shape), a, b)


def test_float_sums_are_exact_for_the_longest_rows(off_and_on):
    x = 127 - np.random.default_rng(0).integers(0, 2, (100, 1024)).astype(np.float32)
    x[::3] *= -1
    assert_exact_products(off_and_on(lambda: least_negated_products(x[:70], x), *FLOATS), x[:70], x)


def chosen(shapes, dim=384, workgroup_bytes=32 << 10, **fields):
    granted = WEBGPU_DEFAULTS | {"max-compute-workgroup-storage-size": workgroup_bytes}
    prefilter = int8_prefilter(
        Limits.of(granted, "DiscreteGPU", shapes), Tuning(**fields), METRICS["dot"], dim
    )
    return prefilter.tiling.units and prefilter.tiling.units.shape


def test_the_fastest_exact_shape_that_fits_is_chosen():
    narrow, rounding = NVIDIA._replace(n=8), APPLE._replace(component="f16", result="f16")
    assert chosen((NVIDIA_HALF, narrow, NVIDIA)) == chosen((NVIDIA,), dim=100_000) == NVIDIA
    assert chosen((narrow, NVIDIA), workgroup_bytes=20 << 10) == narrow
    assert chosen((rounding, APPLE), dim=1024, workgroup_bytes=16 << 10) == APPLE
    assert not chosen((rounding, APPLE, NVIDIA_HALF), dim=1025)
    assert not chosen((NVIDIA,), workgroup_bytes=16 << 10)
    assert not chosen((NVIDIA,), matrix_units=False)
    assert not chosen((NVIDIA._replace(subgroup_size=128), NVIDIA._replace(component="u8", result="u32")))
    assert not chosen((APPLE,), tile_width=128)


@pytest.mark.parametrize("metric", SUPPORTED)
def test_knn_keeps_its_bits(metric, off_and_on):
    for name in ("normal", "integers", "misrounded", "uneven norms", "zero rows", "huge rows"):
        x = DATA[name]
        plain, found = off_and_on(lambda x=x: wk.knn(x[:70], x, 5, metric))
        assert_same_arrays(found, plain)
        assert_nearest(found, x[:70], x, metric)


def test_a_radius_search_keeps_its_bits(off_and_on, tune):
    tune(int8_rows_per_group=1, prefilter_rows_per_group=0)
    x = DATA["normal"]
    plain, found = off_and_on(lambda: wk.radius_search(x[:60], x, 5.5))
    assert_same_arrays(found, plain)
    assert_within(found, x[:60], x, 5.5)


def test_units_bring_the_int8_passes_to_a_device_with_slow_int8(off_and_on, tune):
    tune(int8_prefilter=False)
    x = DATA["normal"]
    assert_same_arrays(*off_and_on(lambda: wk.knn(x[:70], x, 5), *FLOATS))
    assert_same(*off_and_on(lambda: wk.kmeans(x[:500], 70, init=x[:70], max_iter=1), *FLOATS))


def test_a_flat_index_with_a_filter_keeps_its_bits(off_and_on, int8_copy):
    """A few queries stream the same int8 copy that many multiply on the units."""
    x, queries, allow = DATA["normal"], gaussian(70, 37, 1), np.flatnonzero(np.arange(3001) % 7)

    def search():
        index = filled("flat", x, "cosine")
        return [index.search(some, 5, allow=allow) for some in (queries, queries[:3])]

    (plain, _), (found, few) = off_and_on(search)
    assert_same_arrays(found, plain)
    assert_same_arrays(few, [each[:3] for each in plain])
    assert_nearest(found, queries, x[allow], "cosine", allow)


@pytest.mark.parametrize(("kind", "storage"), [("flat", "int8"), ("flat", "int1"), ("hnsw", "int8")])
def test_a_quantized_index_keeps_its_bits(kind, storage, off_and_on):
    x = gaussian(3000 if kind == "flat" else 400, 64)
    plain, found = off_and_on(lambda: filled(kind, x, storage=storage).search(x[:70], 5))
    assert_same_arrays(found, plain)
    assert recall(found.ids[:, :1], nearest(x[:70], x, 1)) > 0.95


@pytest.mark.parametrize(("k", "dim"), [(64, 100), (700, 30), (2200, 70)])
def test_kmeans_keeps_its_bits(k, dim, off_and_on):
    x = cone(2400, dim)
    x[:, ::2] = x[:, ::2].round()
    plain, fit = off_and_on(lambda: wk.kmeans(x, k, init=x[:k], max_iter=2, tol=0))
    assert_same(fit, plain)
    assert_consistent(fit, x)
