"""`cdist_reduce`, against float64 reductions of SciPy's matrix."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse, special

import wgpukernels as wk
from tests.support import exact, far_clusters, gaussian, tolerance
from wgpukernels.metrics.table import METRICS
from wgpukernels.runtime.device import current_device
from wgpukernels.runtime.memory.buffers import BufferPool

ORACLES = {"sum": np.sum, "mean": np.mean, "min": np.min, "max": np.max, "logsumexp": special.logsumexp}
OF_NOTHING = {"sum": 0, "mean": np.nan, "min": np.inf, "max": -np.inf, "logsumexp": -np.inf}
A, B = gaussian(70, 5), gaussian(900, 5, 1)


def by_group(terms, groups, reduce):
    columns = [terms[:, groups == label] for label in range(groups.max() + 1)]
    nothing = np.full(len(terms), OF_NOTHING[reduce])
    with np.errstate(all="ignore"):
        return np.stack([ORACLES[reduce](each, axis=1) if each.size else nothing for each in columns], 1)


def uneven_groups(count, seed=0):
    """One large group, many of a few columns, and some of none."""
    rng = np.random.default_rng(seed)
    return np.where(rng.random(count) < 0.7, 3, rng.integers(0, 150, count))


def reduced_values(values, reduce):
    """Reduce the values themselves."""
    columns = np.zeros((len(values), 1), np.float32)
    return wk.cdist_reduce([[0]], columns, reduce=reduce, apply="v", values=values)[0]


@pytest.fixture
def long_tracks(monkeypatch):
    """Give small calls the tracks that large ones have."""
    device = current_device()
    monkeypatch.setattr(device, "limits", replace(device.limits, least_groups=1))
    monkeypatch.setattr("wgpukernels.distance.reducing.by_tiles._WAVES", 1)


@pytest.mark.parametrize("reduce", ORACLES)
def test_each_reduction_of_each_group(long_tracks, reduce):
    groups, values = uneven_groups(len(B)), gaussian(1, len(B), 2)[0]
    options = {"reduce": reduce, "apply": "v - d * scale", "values": values, "params": {"scale": 3}}
    terms = values - 3 * exact(A, B, "euclidean")
    found = wk.cdist_reduce(A, B, groups=groups, **options)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, by_group(terms, groups, reduce), 1e-5, 1e-5)
    np.testing.assert_allclose(wk.cdist_reduce(A, B, **options), ORACLES[reduce](terms, axis=1), 1e-5, 1e-5)


@pytest.mark.parametrize("kind", ["host", "resident", "sparse", "rescued"])
def test_chunks_bands_and_pages(tiny, kind):
    a, b = gaussian(150, 20), gaussian(1500, 20, 1) * np.float32(1e20 if kind == "rescued" else 1)
    groups, values = uneven_groups(len(b)), np.linspace(1, 2, len(b))
    expected = by_group(exact(a, b, "euclidean") * values, groups, "mean")
    if kind == "resident":
        a, b, values, groups = *map(wk.to_device, (a, b, values)), wk.to_device(groups, "int64")
    elif kind == "sparse":
        b = sparse.csr_array(b)
    found = wk.cdist_reduce(a, b, reduce="mean", apply="d * v", values=values, groups=groups)
    assert isinstance(found, wk.DeviceArray) == (kind == "resident")
    np.testing.assert_allclose(found, expected, 1e-5)


def test_a_group_for_each_column_gives_the_matrix(profile):
    order = np.random.default_rng(0).permutation(len(B))
    np.testing.assert_allclose(wk.cdist_reduce(A, B, groups=order)[:, order], exact(A, B, "euclidean"), 1e-5)


QUICK_METRICS = ("cosine", "dot", "jaccard", "chebyshev")


@pytest.mark.parametrize(
    "metric",
    [
        pytest.param(name, marks=() if name in QUICK_METRICS else pytest.mark.slow)
        for name in METRICS
        if name != "haversine"
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float64, marks=pytest.mark.slow)])
def test_every_metric(long_tracks, metric, dtype):
    a, b = (np.maximum(gaussian(rows, 37, rows), 0).astype(dtype) * dtype(1.1) for rows in (70, 300))
    if METRICS[metric].invariance == "truth":
        a, b = a > 0, b > 0
    options = {"p": 3} if metric == "minkowski" else {}
    distances = exact(a, b, metric, **options)
    allowed = tolerance(a, b, metric, distances, **options).sum(axis=1) + 5e-6 * np.abs(distances).sum(axis=1)
    assert (np.abs(wk.cdist_reduce(a, b, metric, **options) - distances.sum(axis=1)) <= allowed).all()


def test_weights_packed_bits_places_and_a_metric_of_ones_own():
    weights = np.arange(5.0)
    np.testing.assert_allclose(
        wk.cdist_reduce(A, B, "cityblock", w=weights), exact(A, B, "cityblock", w=weights).sum(1), 1e-5
    )
    a, b = gaussian(9, 70) > 0, gaussian(90, 70, 1) > 0
    found = wk.cdist_reduce(np.packbits(a, 1), np.packbits(b, 1), "hamming", packed=70)
    np.testing.assert_allclose(found, exact(a, b, "hamming").sum(1), 1e-5)
    found = wk.cdist_reduce([[0, 0]], [[0, 1], [0.5, 0]], "haversine", reduce="mean")
    np.testing.assert_allclose(found, [0.75], 1e-5)
    # Both expressions have a parameter of one name, and the term is not zero for padding.
    metric = wk.Metric("abs(a - b) + c", params={"c": 1})
    found = wk.cdist_reduce(A, B, metric, apply="d * c", params={"c": 10}, c=2)
    np.testing.assert_allclose(found, 10 * (exact(A, B, "cityblock") + 10).sum(1), 1e-5)


def test_wide_rows_keep_their_differences():
    x = far_clusters(200, 3)
    found = wk.cdist_reduce(x[:100], x[100:], reduce="min")
    np.testing.assert_allclose(found[:4], exact(x[:4], x[100:], "euclidean").min(axis=1), 1e-5)


@pytest.mark.parametrize(("metric", "scale"), [("euclidean", 1e25), ("euclidean", 1e-25), ("dot", 1e19)])
def test_sums_that_leave_the_range_are_rescued(metric, scale, launches):
    a = np.float32([[2, 2, 0], [0, 1, 0]]) * np.float32(scale)
    b = np.float32([[2, -2, 0], [0, 1, 1]]) * np.float32(scale)
    found = wk.cdist_reduce(a, b, metric, reduce="max")
    np.testing.assert_allclose(found, exact(a, b, metric).max(axis=1), 1e-5)
    assert launches["reduce_block"]


def test_a_sum_keeps_its_bound_over_millions_of_terms():
    """Equal terms round one way, and a float32 running sum of these would be off by a tenth."""
    values = np.full(3_000_000, 0.1, np.float32)
    assert reduced_values(values, "sum") == pytest.approx(values.sum(dtype=np.float64), rel=5e-6)


def test_logsumexp_keeps_its_bound_while_the_terms_keep_rising():
    values = np.linspace(0, 9, 1_000_000, dtype=np.float32)
    assert reduced_values(values, "logsumexp") == pytest.approx(
        special.logsumexp(values.astype(float)), abs=1e-5
    )


@pytest.mark.parametrize("reduce", ORACLES)
def test_extreme_and_special_terms(long_tracks, reduce):
    large, inf, nan = 3e38, np.inf, np.nan
    cases = [
        [-1e30, -2e30],
        [1e30, 5],
        [-large, large],
        [1e-30],
        [-inf],
        [-inf, -2000],
        [inf, 1],
        [inf, -inf],
        [nan, 1],
        [-nan, inf],
    ]
    # Each case comes as one cell, and spread over several tracks with filling that changes nothing.
    filling = {"min": inf, "max": -inf, "logsumexp": -inf}.get(reduce, 0)
    cases += [[each for value in case for each in [value] + [filling] * 600] for case in cases]
    values, groups = np.float32(np.concatenate(cases)), np.repeat(np.arange(len(cases)), [*map(len, cases)])
    found = wk.cdist_reduce(
        [[0]], np.zeros((len(values), 1)), reduce=reduce, apply="v", values=values, groups=groups
    )
    np.testing.assert_allclose(found, by_group(values[None].astype(float), groups, reduce), 1e-6)


def test_nan_distances_reach_the_result():
    a = np.float32([[1, 0], [0, 0], [np.nan, 1]])
    assert np.isnan(wk.cdist_reduce(a, [[1, 1]], "cosine", reduce="min")).tolist() == [False, True, True]


@pytest.mark.parametrize("reduce", ORACLES)
def test_no_rows_or_no_columns(reduce):
    np.testing.assert_array_equal(wk.cdist_reduce(A[:2], B[:0], reduce=reduce), [OF_NOTHING[reduce]] * 2)
    assert wk.cdist_reduce(wk.to_device(A[:0]), B, reduce=reduce).shape == (0,)
    assert wk.cdist_reduce(A, B[:0], reduce=reduce, groups=[]).shape == (len(A), 0)


def test_new_params_compile_nothing_and_results_repeat():
    first = wk.cdist_reduce(A, B, apply="exp(-d / h)", params={"h": 1})
    compiled = wk.cache_info()
    wk.cdist_reduce(A, B, apply="exp(-d / h)", params={"h": 2})
    assert wk.cache_info().misses == compiled.misses
    np.testing.assert_array_equal(wk.cdist_reduce(A, B, apply="exp(-d / h)", params={"h": 1}), first)


def test_the_matrix_is_never_stored(monkeypatch):
    sizes, take, x = [], BufferPool.take, gaussian(4000, 3)
    monkeypatch.setattr(
        BufferPool,
        "take",
        lambda pool, words, *rest, **more: sizes.append(words) or take(pool, words, *rest, **more),
    )
    monkeypatch.setattr(current_device(), "limits", replace(current_device().limits, least_groups=2))
    wk.cdist_reduce(x, x)
    assert max(sizes) < len(x) ** 2 / 100


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"reduce": "median"}, ValueError, "reduce must be one of sum, mean"),
        ({"apply": "d +"}, ValueError, r"line 1 of apply is not valid:\s+d \+"),
        ({"apply": "d\n* h"}, ValueError, r"line 2 of apply is not valid:\s+\* h"),
        ({"apply": "row_stats"}, ValueError, "line 1 of apply is not valid"),
        ({"apply": "d; }"}, ValueError, "one WGSL expression"),
        ({"apply": np.exp}, TypeError, "apply must be WGSL in a str"),
        ({"apply": "d * v"}, ValueError, "needs values="),
        ({"params": {"d": 1}}, ValueError, "names other than d, v, params"),
        ({"params": {"h": 1e39}}, ValueError, "past float32"),
        ({"values": [1, 2]}, ValueError, r"values must have shape \(900,\)"),
        ({"values": np.full(900, 1e39)}, ValueError, "values holds a value of magnitude"),
        ({"groups": [0, 1]}, ValueError, r"groups must have shape \(900,\)"),
        ({"groups": np.arange(900) - 1}, ValueError, r"groups\[0\] is -1"),
        ({"groups": np.zeros(900)}, TypeError, "groups must hold integers"),
        ({"groups": np.full(900, 10**12)}, ValueError, "number them from 0"),
        ({"h": 1}, TypeError, "takes no argument 'h'"),
    ],
)
def test_mistakes_are_named(options, error, message):
    with pytest.raises(error, match=message):
        wk.cdist_reduce(A, B, **options)
