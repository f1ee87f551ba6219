import numpy as np
import pytest

import wgpukernels as wk
from tests.support import gaussian


@pytest.mark.parametrize("place", [np.asarray, wk.to_device])
@pytest.mark.parametrize("length", [0, 1, 255, 16_384, 16_385, 100_003])
def test_matches_numpy(profile, place, length):
    scores = gaussian(1, length)[0]
    scores[::17] = np.nan
    for minimum in (-np.inf, -0.5, 2.5, np.inf):
        found = wk.filter_by_similarity(place(scores), minimum)
        assert isinstance(found, type(place(scores))) and found.dtype == np.int64
        np.testing.assert_array_equal(found, np.flatnonzero(scores >= minimum))


def test_the_minimum_is_rounded_as_the_scores_are():
    for dtype in (np.float32, np.float64):
        assert wk.filter_by_similarity(np.array([0.7, 0.6999999, 0.8], dtype), 0.7).tolist() == [0, 2]
        assert wk.filter_by_similarity(np.array([-0.0, -1e-42, 0.0], dtype), 0).tolist() == [0, 2]


def test_a_float16_score_reaches_the_minimum_that_it_was_rounded_from():
    scores = np.float16(np.arange(100) / 100)
    for percent in range(100):
        assert wk.filter_by_similarity(scores, percent / 100)[0] == percent
    assert wk.filter_by_similarity(scores, 1e-9)[0] == 1 and not len(wk.filter_by_similarity(scores, 1e9))


def test_bad_arguments():
    for scores, minimum, error, message in [
        ([[1.0]], 0, ValueError, "1-D"),
        ([1.0], np.nan, ValueError, "minimum is NaN"),
        ([1.0], "1", TypeError, "minimum must be a number"),
    ]:
        with pytest.raises(error, match=message):
            wk.filter_by_similarity(scores, minimum)
