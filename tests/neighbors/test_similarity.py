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


@pytest.mark.parametrize("metric", ["tanimoto", "hamming"])
def test_shared_bits_reach_their_own_cut_off_and_no_higher(metric):
    for bits in (5, 100, 167, 2048):
        shared = np.arange(bits + 1)
        distances = wk.cdist(np.ones((1, bits), bool), np.arange(bits) < shared[:, None], metric)[0]
        scores = wk.similarity_scores(distances, metric)
        np.testing.assert_array_equal(scores, np.float32(shared / bits))
        for percent in range(101) if bits <= 100 else ():
            kept = wk.filter_by_similarity(scores, percent / 100)
            np.testing.assert_array_equal(kept, shared[100 * shared >= percent * bits])


def test_scores_of_bits_from_a_radius_and_from_padding():
    distances = wk.radius_search([1, 1, 1, 1, 1], [[1, 1, 0, 0, 0]], 0.6, "jaccard")[1]
    scores = wk.similarity_scores([*distances, np.inf, np.nan, 1.5], "jaccard")
    np.testing.assert_array_equal(scores, np.float32([0.4, -np.inf, np.nan, -0.5]))


def test_scalars_empty_input_and_unknown_metrics():
    assert wk.similarity_scores(0.25, "cosine") == 0.75
    assert wk.similarity_scores(np.empty((0, 5)), "l2").shape == (0, 5)
    with pytest.raises(ValueError, match="cosine, euclidean, dot, hamming, jaccard, got 'cityblock'"):
        wk.similarity_scores([1], "cityblock")
