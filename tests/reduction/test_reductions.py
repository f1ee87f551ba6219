import math

import numpy as np
import pytest
from scipy.special import kl_div

import wgpukernels as wk
from tests.support import far_clusters, gaussian

SINGLE = {
    wk.sum: np.sum,
    wk.min: np.min,
    wk.max: np.max,
    wk.frobenius_norm: lambda x: np.sqrt(np.sum(x * x)),
}
PAIRED = {
    wk.max_abs_diff: lambda a, b: np.max(np.abs(a - b)),
    wk.reconstruction_error: lambda a, b: np.sum((a - b) ** 2),
}


def divergence(v, wh, epsilon=1e-10):
    return kl_div(np.float64(v) + epsilon, np.float64(wh) + epsilon).sum()


def assert_reductions(a, b, place=np.asarray):
    wide_a, wide_b, placed_a, placed_b = np.float64(a), np.float64(b), place(a), place(b)
    assert abs(wk.sum(placed_a) - wide_a.sum()) <= 1e-6 * np.abs(wide_a).sum()
    assert (wk.min(placed_a), wk.max(placed_a)) == (wide_a.min(), wide_a.max())
    for got, expected in [
        (wk.frobenius_norm(placed_a, squared=True), np.sum(wide_a**2)),
        (wk.frobenius_norm(placed_a), np.sqrt(np.sum(wide_a**2))),
        *((ours(placed_a, placed_b), theirs(wide_a, wide_b)) for ours, theirs in PAIRED.items()),
    ]:
        assert type(got) is float and got == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize("place", [np.asarray, wk.to_device])
@pytest.mark.parametrize("shape", [(), (1,), (3,), (8191,), (8192,), (8193,), (65_537,), (37, 5, 301)])
def test_matches_float64(profile, place, shape):
    a, b = np.random.default_rng(0).standard_normal((2, *shape), np.float32)
    assert_reductions(a, b, place)
    assert wk.kl_divergence(place(abs(a)), abs(b)) == pytest.approx(divergence(abs(a), abs(b)), rel=1e-4)


@pytest.mark.parametrize("length", [65_537, 2**25 + 1, pytest.param(2**28, marks=pytest.mark.slow)])
def test_the_extreme_value_last(length):
    """Equal terms make a running sum round the same way each time."""
    x = np.full(length, 0.1, np.float32)
    x[-1] = 1e6
    resident = wk.to_device(x)
    assert wk.sum(resident) == pytest.approx(x.sum(dtype=np.float64), rel=1e-6)
    assert wk.max(resident) == 1e6
    x[-1] = -7
    assert wk.min(x) == -7


def test_the_bits_do_not_depend_on_the_place_or_the_run(profile):
    a, b = np.abs(gaussian(300, 331)), np.abs(gaussian(300, 331, 1))
    views = [wk.to_device(np.vstack([each[:rows], each]))[rows:] for each, rows in ((a, 1), (b, 2))]
    for reduce in SINGLE:
        assert reduce(a) == reduce(a) == reduce(views[0]) == reduce(np.asfortranarray(a))
    for reduce in (*PAIRED, wk.kl_divergence):
        assert reduce(a, b) == reduce(*views) == reduce(a, views[1]) == reduce(np.asfortranarray(a), b)


@pytest.mark.parametrize(
    "special", [[np.nan], [-np.nan], [np.inf], [-np.inf], [np.inf, -np.inf], [np.inf, np.nan]]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nan_and_inf_propagate_as_in_numpy(special, dtype):
    a, b = gaussian(2, 20_000).astype(dtype)
    a[[3, 19_999][: len(special)]] = special
    with np.errstate(invalid="ignore"):
        for ours, theirs in SINGLE.items():
            np.testing.assert_equal(ours(a), theirs(a))
        for ours, theirs in PAIRED.items():
            np.testing.assert_equal([ours(a, b), ours(b, a), ours(a, a)], [theirs(a, b)] * 2 + [np.nan])
    assert np.isnan([wk.kl_divergence(abs(a), abs(b)), wk.kl_divergence(abs(b), abs(a))]).all()


@pytest.mark.parametrize("scale", [1e37, 1e20, 1e-12, 1e-25, 1e-33])
def test_sums_that_leave_float32(scale):
    a, b = (1 + np.abs(gaussian(2, 10_000))) * np.float32(scale)
    assert_reductions(a, -b)
    assert wk.kl_divergence(a, b, epsilon=0) == pytest.approx(divergence(a, b, 0), rel=1e-4, abs=0)


@pytest.mark.parametrize("scale", [1e-9, 1e-30, 1e-35])
def test_close_values_at_a_small_scale(scale):
    """At the least scale, differences are below float32's range as well as terms."""
    v = np.float32((1 + np.abs(gaussian(1, 1000)[0])) * scale)
    wh = v * np.float32(1 + 1e-5)
    v[0] = wh[0] = 1e30
    gap = np.float64(wh) - v
    expected = np.sum(gap - v * np.log1p(gap / v))
    assert wk.kl_divergence(v, wh, epsilon=0) == pytest.approx(expected, rel=1e-4, abs=0)
    assert wk.reconstruction_error(v, wh) == pytest.approx(np.sum(gap**2), rel=1e-6, abs=0)
    assert wk.kl_divergence(v, v, epsilon=1e30) == 0


def test_extremes():
    assert wk.sum([3e38, 3e38, -3e38]) == np.float32(3e38)
    assert wk.reconstruction_error([3e38], [-3e38]) == pytest.approx(3.6e77)
    assert wk.reconstruction_error([1e30, 1e-30], [1e30, 0]) == pytest.approx(1e-60, rel=1e-6, abs=0)
    assert wk.reconstruction_error([1e30], [1e30]) == wk.frobenius_norm([0]) == 0


@pytest.mark.parametrize("offset", [1e9, 2**60])
def test_differences_survive_a_common_offset(offset):
    a = np.arange(100) + offset
    assert wk.max_abs_diff(a, a + 1) == 1 and wk.reconstruction_error(a, a + 2) == 400


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([0, 1.7e9], [0, 1.7e9 + 30]),
        ([0, 2**62], [0, 2**62 + 30]),
        ([-(2**63), 20], [-(2**63), -10]),
        (np.uint64([0, 2**63 - 10]), np.uint64([0, 2**63 + 20])),
        (np.int32([0, 2**31 - 1]), [0.0, 2.0**31 + 29]),
        (np.float32([0, 2**40]), [0, 2**40 + 30]),
    ],
)
def test_wide_differences_are_exact_with_no_common_offset(a, b):
    for pair in ((a, b), (b, a)):
        assert wk.max_abs_diff(*pair) == 30 and wk.reconstruction_error(*pair) == 900


@pytest.mark.parametrize("scale", [1, 1e24, 1e-15])
def test_wide_values_beside_their_roundings(tiny, scale):
    v = np.abs(far_clusters(3000, 7)) * scale
    wh = np.float32(v)
    gap = v - wh
    for placed in (np.float64(wh), wk.to_device(wh)):
        assert wk.max_abs_diff(v, placed) == pytest.approx(np.abs(gap).max(), rel=1e-6, abs=0)
        assert wk.reconstruction_error(placed, v) == pytest.approx(np.sum(gap**2), rel=1e-6, abs=0)
        expected = np.sum(gap**2 / (v + wh))  # the series' first term, which is all of it to 1e-7
        assert wk.kl_divergence(v, placed, epsilon=0) == pytest.approx(expected, rel=1e-4, abs=0)


def test_wide_sums_are_those_of_float64(tiny):
    assert wk.sum([1.7e9 + 30, -1.7e9]) == 30 and wk.sum([2**24, 1]) == 2**24 + 1
    assert wk.sum([1e-320, 3e-308]) == 1e-320 + 3e-308
    rng = np.random.default_rng(0)
    first = rng.standard_normal(20_000) * 2.0 ** rng.integers(-40, 40, 20_000)
    assert abs(wk.sum(first) - math.fsum(first)) <= 1e-14 * np.abs(first).sum()
    second = first * (rng.standard_normal(20_000) * 2.0 ** rng.integers(-60, 60, 20_000) - 1)
    np.testing.assert_allclose(wk.sum([first, second], 0), first + second, rtol=2.0**-24)
    for pair in np.column_stack([first, second])[:50]:
        assert wk.sum(pair) == pytest.approx(pair.sum(), rel=2.0**-52, abs=0)


@pytest.mark.parametrize("spread", [1e-6, 1e-3, 0.1, 0.5, 3, 20])
def test_kl_does_not_cancel(spread):
    rng = np.random.default_rng(0)
    v = np.exp(rng.uniform(-20, 20, 30_000)).astype(np.float32)
    wh = (v * np.exp(rng.uniform(-spread, spread, len(v)))).astype(np.float32)
    wide_v, gap = np.float64(v) + 1e-10, np.float64(wh) - v
    terms = gap - wide_v * np.log1p(gap / wide_v)
    assert wk.kl_divergence(v, wh) == pytest.approx(terms.sum(), rel=1e-4)
    for at in np.flatnonzero(v > 1e-6)[:40]:
        assert wk.kl_divergence(v[at], wh[at]) == pytest.approx(terms[at], rel=1e-4, abs=0)


@pytest.mark.parametrize("epsilon", [0, 1e-10, 0.5])
def test_kl_of_zeros_and_extremes(epsilon):
    for v, wh in [(0, 0), (-0.0, 2), (2, 0), (2, 2), (3e38, 1e-30), (1e-30, 3e38), (3e38, 2.9e38)]:
        v, wh = np.float32(v), np.float32(wh)
        assert wk.kl_divergence(v, wh, epsilon=epsilon) == pytest.approx(divergence(v, wh, epsilon), rel=1e-4)


def test_empty_sums_are_zero():
    empty = np.empty((0, 3))
    assert wk.sum(empty) == wk.frobenius_norm(empty) == wk.sum(wk.to_device(empty)) == 0
    assert wk.reconstruction_error(empty, empty) == wk.kl_divergence(empty, empty) == 0


def test_bad_arguments(tiny):
    ones, negative = np.ones((30, 900)), np.ones((30, 900))
    negative[0, 0], negative[21, 7] = np.nan, -0.5
    for call, error, message in [
        (lambda: wk.min([]), ValueError, "x is empty"),
        (lambda: wk.max(ones[:0]), ValueError, "x is empty"),
        (lambda: wk.max_abs_diff([], []), ValueError, "a is empty"),
        (lambda: wk.max_abs_diff(ones, ones.T), ValueError, r"same shape, got \(30, 900\) and \(900, 30\)"),
        (lambda: wk.reconstruction_error(ones, 1), ValueError, "v and wh must have the same shape"),
        (lambda: wk.kl_divergence(negative, ones), ValueError, r"v\[21, 7\] is -0.5"),
        (lambda: wk.kl_divergence(ones, wk.to_device(negative)), ValueError, r"wh\[21, 7\] is -0.5"),
        (lambda: wk.kl_divergence(-1, 1), ValueError, "v is -1"),
        (lambda: wk.kl_divergence(1, 1, epsilon=-1), ValueError, "epsilon must be"),
        (lambda: wk.kl_divergence(1, 0, epsilon=1e-300), ValueError, "epsilon must be 0, or"),
        (lambda: wk.sum([1e39]), ValueError, "past float32"),
        (lambda: wk.max_abs_diff([0], [1e39]), ValueError, "b holds .* past float32"),
        (lambda: wk.sum([1j]), TypeError, "real numbers"),
        (lambda: wk.sum(np.broadcast_to(0, 10**12)), ValueError, "limit"),
    ]:
        with pytest.raises(error, match=message):
            call()
