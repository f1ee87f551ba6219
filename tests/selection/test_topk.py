import numpy as np
import pytest

import wgpukernels as wk
from tests.support import gaussian


def assert_topk(scores, k, largest=True, place=np.asarray):
    values, indices = map(np.asarray, wk.topk(place(scores), k, largest=largest))
    expected = np.argsort(-scores if largest else scores, axis=-1, kind="stable")[..., :k]
    assert values.dtype == np.float32 and indices.dtype == np.int64
    np.testing.assert_array_equal(indices, expected)
    np.testing.assert_array_equal(values, np.take_along_axis(scores, expected, -1))


@pytest.mark.parametrize("k", [1, 16, 17, 48, 49, 101, 192, 193, 640, 641, 5000, 70_001])
@pytest.mark.parametrize("kind", ["negative", "equal", "rising", "falling", "few values"])
def test_one_long_row(kind, k):
    noise = gaussian(1, 70_001)[0]
    scores = {
        "negative": -1 - np.abs(noise),
        "equal": np.full_like(noise, 0.25),
        "rising": np.sort(noise),
        "falling": -np.sort(noise),
        "few values": noise.round(),
    }[kind]
    assert_topk(scores, k)


@pytest.mark.parametrize("place", [np.asarray, wk.to_device])
@pytest.mark.parametrize(
    ("shape", "k"),
    [((1,), 1), ((700, 5), 5), ((3, 4, 257), 7), ((9, 4097), 100), ((2, 40_000), 700), ((20_000,), 9000)],
)
def test_shapes(profile, place, shape, k):
    scores = np.random.default_rng(k).standard_normal(shape, np.float32).round(2)
    assert_topk(scores, k, place=place)
    assert_topk(scores, k, largest=False, place=place)


def test_random_shapes():
    rng = np.random.default_rng(0)
    for _ in range(40):
        rows, length = rng.integers(1, 6), int(2 ** rng.uniform(0, 17))
        scores = rng.integers(0, rng.choice([3, 10**6]), (rows, length)).astype(np.float32)
        assert_topk(scores, int(length ** rng.random()), largest=rng.random() < 0.5)


@pytest.mark.parametrize("largest", [True, False])
def test_nan_comes_last_and_zeros_tie(largest):
    scores = np.array([np.nan, -0.0, np.inf, 0.0, -np.inf, -np.nan, 1e-42, -1e-42, -0.0], np.float32)
    assert_topk(scores, len(scores), largest)
    assert_topk(np.tile(scores, 3000), 25_000, largest)


def test_a_view_of_a_device_array():
    scores = gaussian(5, 1001)
    assert_topk(scores[3], 10, place=lambda _: wk.to_device(scores)[3])


def test_no_rows():
    assert wk.topk(np.empty((0, 5)), 2)[1].shape == (0, 2)


def test_bad_arguments():
    for scores, k, error, message in [
        ([1, 2], 3, ValueError, "k is 3.*only 2"),
        ([1, 2], 0, ValueError, "at least 1"),
        ([1, 2], 1.0, TypeError, "integer"),
        (1.0, 1, ValueError, "at least one axis"),
    ]:
        with pytest.raises(error, match=message):
            wk.topk(scores, k)
