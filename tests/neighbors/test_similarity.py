import numpy as np
import pytest

import wgpukernels as wk
from tests.support import gaussian

FORMULAS = {"cosine": lambda d: 1 - d, "euclidean": lambda d: 1 / (1 + d), "dot": lambda d: (1 - d) / 2}


@pytest.mark.parametrize("metric", FORMULAS)
def test_scores(profile, metric):
    distances = np.abs(gaussian(3001, 11))
    distances[-1, -1] = np.inf
    expected = FORMULAS[metric](distances.astype(np.float64))
    np.testing.assert_allclose(wk.similarity_scores(distances, metric), expected, rtol=1e-6)
    resident = wk.similarity_scores(wk.to_device(distances)[7:], metric)
    assert isinstance(resident, wk.DeviceArray)
    np.testing.assert_allclose(resident, expected[7:], rtol=1e-6)


def test_scalars_empty_input_and_unknown_metrics():
    assert wk.similarity_scores(0.25, "cosine") == 0.75
    assert wk.similarity_scores(np.empty((0, 5)), "l2").shape == (0, 5)
    with pytest.raises(ValueError, match="cosine, euclidean, dot, hamming, jaccard, got 'cityblock'"):
        wk.similarity_scores([1], "cityblock")
