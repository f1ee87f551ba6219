import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

import wgpukernels as wk
from tests.wide_values import KINDS, wide_values

pytestmark = pytest.mark.filterwarnings("ignore:invalid value encountered in (cast|negative)")


def assert_topk(scores, k, largest=True):
    values, indices = wk.topk(scores, k, largest=largest)
    descending = -scores if scores.dtype.kind == "f" else ~scores
    expected = np.argsort(descending if largest else scores, axis=-1, kind="stable")[..., :k]
    dtype = np.dtype(f"{scores.dtype.kind}{min(scores.dtype.itemsize, 8)}")
    assert values.dtype == dtype and indices.dtype == np.int64
    np.testing.assert_array_equal(indices, expected)
    np.testing.assert_array_equal(values, np.take_along_axis(scores, expected, -1).astype(dtype))


def test_values_that_narrow_alike():
    assert wk.topk([2**24, 2**24 + 1], 1)[1] == wk.topk([1.0, 1 + 1e-9], 1)[1] == [1]
    assert wk.filter_by_similarity([2**24, 2**24 + 1], 2**24 + 1).tolist() == [1]
    assert wk.filter_by_similarity([1.0, 1 + 1e-9], 1 + 1e-10).tolist() == [1]


@pytest.mark.parametrize("kind", KINDS)
def test_topk_of_each_type(profile, kind):
    for largest in (True, False):
        assert_topk(wide_values(kind, 20_001), 7, largest)
        assert_topk(wide_values(kind, (3, 40, 13)), 13, largest)


@pytest.mark.parametrize("kind", ["seconds", "special", "int32", "uint64"])
def test_any_k_in_turns(tiny, kind):
    assert_topk(wide_values(kind, (2, 9000)), 9000)
    assert_topk(wide_values(kind, (5, 2000)), 700, largest=False)


def test_a_long_rising_row():
    """Every value beats those before it, and only by its low word."""
    for k in (16, 640):
        assert_topk(2**60 + np.arange(200_001), k)


def test_no_value_need_fit_float32():
    assert wk.topk([1e300, 1, 2], 2)[0].tolist() == [1e300, 2]
    assert wk.filter_by_similarity([1e300, 1e299], 2e299).tolist() == [0]


@pytest.mark.parametrize("kind", KINDS)
def test_filtering_is_exact(profile, kind):
    scores = wide_values(kind, 17_001)
    for minimum in [*scores[~np.isnan(scores)][:4], -np.inf]:
        found = wk.filter_by_similarity(scores, minimum)
        np.testing.assert_array_equal(found, np.flatnonzero(scores >= minimum))


@pytest.mark.parametrize("kind", ["special", "int32", "uint32", "int64", "uint64"])
def test_a_minimum_of_another_type(kind):
    """Python compares its numbers exactly, and NumPy does not."""
    scores = wide_values(kind, 200)
    if kind == "special":
        scores[:3] = 2.0**53, 2.0**53 + 2, 1 / 3
    for minimum in (
        *(-0.5, 0.5, -0.0, 1e-310, 2.0**63, np.inf, Fraction(1, 3), np.float32(2**31), np.array(0.5)),
        *(-(2**70), 2**31, 2**53 + 1, np.int64(2**53 + 1), 2**63 - 1, 2**64 - 1, 2**64),
    ):
        exact = minimum.item() if hasattr(minimum, "item") else minimum
        expected = [at for at, score in enumerate(scores.tolist()) if score >= exact]
        assert wk.filter_by_similarity(scores, minimum).tolist() == expected, minimum


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_views_of_any_strides(tiny, dtype):
    whole = wide_values("normal", (6, 5, 7, 300)).astype(dtype)
    for view in (whole[::2, 1:, :, ::-3], whole.T, whole.transpose(2, 0, 1, 3), whole.reshape(3, -1)[:, ::2]):
        assert_topk(view, 5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_strided_view_is_never_copied_whole(tiny, dtype):
    view = wide_values("normal", (40, 21, 512)).astype(dtype)[:, :20]
    for call in (lambda: wk.topk(view, 1), lambda: wk.max(view, axis=2), lambda: wk.max(view)):
        call()  # compiles
        tracemalloc.start()
        try:
            call()
            assert tracemalloc.get_traced_memory()[1] < view.nbytes / 4
        finally:
            tracemalloc.stop()
