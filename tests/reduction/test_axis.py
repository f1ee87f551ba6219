import numpy as np
import pytest

import wgpukernels as wk
from tests.support import gaussian
from tests.wide_values import KINDS, wide_values

EXTREMES = {wk.min: np.min, wk.max: np.max}


def assert_along(x, axis, placed):
    wide = np.float64(x)
    sums = wk.sum(placed, axis)
    assert type(sums) is type(placed) and sums.dtype == np.float32
    assert sums.shape == wide.sum(axis).shape
    assert (np.abs(np.asarray(sums) - wide.sum(axis)) <= 1e-6 * np.abs(wide).sum(axis)).all()
    for ours, theirs in EXTREMES.items():
        got = ours(placed, axis=axis)
        assert type(got) is type(placed)
        np.testing.assert_array_equal(np.asarray(got), np.asarray(theirs(x, axis)), strict=True)


@pytest.mark.parametrize("place", [np.asarray, wk.to_device])
@pytest.mark.parametrize("shape", [(1,), (40_001,), (9000, 3), (2, 17_000), (70, 600), (3, 33, 1, 257)])
def test_matches_numpy(profile, place, shape):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    placed = place(x)
    for axis in range(len(shape)):
        assert_along(x, axis - len(shape) * (axis % 2), placed)


def test_random_shapes_and_views(tiny):
    rng = np.random.default_rng(0)
    for _ in range(25):
        ndim = rng.integers(1, 5)
        shape = (2 ** (rng.dirichlet(np.ones(ndim)) * rng.uniform(1, 16))).astype(int) + 1
        x, axis = rng.standard_normal(shape, np.float32), rng.integers(-ndim, ndim)
        assert_along(x[1:], axis, wk.to_device(x)[1:])
        view = np.float64(x).transpose(rng.permutation(ndim))[:: rng.choice([1, -1, 2])]
        assert_along(view, axis, view)


def test_more_pieces_than_one_pass_joins(tiny):
    x = gaussian(2500, 256)
    assert_along(x, 0, x)


def test_a_long_axis_of_equal_terms():
    """They make a running sum round the same way each time."""
    x = np.full((2**21 + 1, 2), 0.1, np.float32)
    x[-1] = 1e3, -7
    assert_along(x, 0, wk.to_device(x))


@pytest.mark.parametrize("place", [np.asarray, wk.to_device])
def test_nan_inf_and_overflow_stay_in_their_column(tiny, place):
    x = np.ones((5000, 7), np.float32)
    x[3, :4], x[4999, 3] = (np.nan, -np.nan, np.inf, np.inf), -np.inf
    x[:2500, 4], x[2501:, 4], x[:, 5], x[:, 6] = 2.0**127, -(2.0**127), 3e38, 2.0**-120
    sums = [np.nan, np.nan, np.inf, np.nan, 2.0**127, np.inf, 5000 * 2.0**-120]
    for array, axis in ((x, 0), (x.T.copy(), 1)):
        np.testing.assert_array_equal(wk.sum(place(array), axis), sums)
        for ours, theirs in EXTREMES.items():
            np.testing.assert_array_equal(ours(place(array), axis), theirs(array, axis))


@pytest.mark.parametrize("kind", KINDS)
def test_wide_extremes_are_exact(profile, kind):
    for shape in ((3000, 4), (2, 3)):
        x = wide_values(kind, shape)
        for ours, theirs in EXTREMES.items():
            for axis in (0, 1):
                np.testing.assert_array_equal(ours(x, axis), theirs(x, axis), strict=True)
            got, expected = ours(x), theirs(x).item()
            assert got == expected or (np.isnan(got) and np.isnan(expected))


def test_an_extreme_is_a_float_if_one_holds_it():
    for x, expected in [
        ([2**24, 2**24 + 1], 16777217.0),
        ([1.0, 1 + 1e-9], 1 + 1e-9),
        (np.longdouble([1, 1e300]), 1e300),
        (7, 7.0),
        ([2**60, 2**60 + 1], 2**60 + 1),
    ]:
        assert wk.max(x) == expected and type(wk.max(x)) is type(expected)


@pytest.mark.parametrize("dtype", [bool, np.int16, np.float16])
def test_narrow_types_give_float32(dtype):
    for reduce, expected in ((wk.sum, [2, 1]), (wk.min, [1, 0]), (wk.max, [1, 1])):
        got = reduce(np.array([[1, 0], [1, 1]], dtype), 0)
        np.testing.assert_array_equal(got, np.float32(expected), strict=True)


@pytest.mark.parametrize("place", [np.asarray, wk.to_device])
def test_empty_axes(place):
    empty = place(np.empty((0, 3), np.float32))
    np.testing.assert_array_equal(np.asarray(wk.sum(empty, 0)), np.zeros(3, np.float32), strict=True)
    for reduce in (wk.sum, *EXTREMES):
        assert reduce(empty, 1).shape == (0,)
    for reduce in EXTREMES:
        with pytest.raises(ValueError, match="axis 0 of x is empty"):
            reduce(empty, 0)


def test_bad_arguments():
    for x, axis, error, message in [
        (np.ones((2, 3)), 2, ValueError, r"axis is 2, and x, with shape \(2, 3\), has no such axis"),
        (np.ones((2, 3)), -3, ValueError, "axis is -3"),
        (1.0, 0, ValueError, "no such axis"),
        ([1], 0.0, TypeError, "axis must be an integer"),
        ([[1]], (0, 1), TypeError, "axis must be an integer"),
        ([1e39], 0, ValueError, "past float32"),
        (np.broadcast_to(0, 10**15), 0, ValueError, "limit"),
    ]:
        with pytest.raises(error, match=message):
            wk.sum(x, axis)
    with pytest.raises(ValueError, match="limit"):
        wk.max(np.broadcast_to(0, 10**15))
