"""Large resident Euclidean matrices are computed by products. Here small ones are too."""

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import assert_distances, exact, gaussian
from tests.tiles.support import HARD, ROWS, with_near_copies
from wgpukernels.runtime.memory.buffers import Span
from wgpukernels.runtime.memory.transfer import download
from wgpukernels.tiles import expansion


@pytest.fixture(autouse=True)
def declined(tune, monkeypatch):
    """Forces the expansion on, and gives a function for the share of tiles that it has declined."""
    tune(expansion_terms=0, expansion_rows=0)
    launch, seen = expansion.Expansion.launch, []

    def watched(self, left, right, output, tiles, params):
        words, pace = launch(self, left, right, output, tiles, params)
        seen.append((self._batch, Span(words, 0, tiles[0] * tiles[1])))
        return words, pace

    monkeypatch.setattr(expansion.Expansion, "launch", watched)
    # A tile below `pdist`'s diagonal leaves its word as it was, which may be any number.
    return lambda: np.concatenate([download(*each) != 0 for each in seen]).mean()


@pytest.fixture
def trusting(tune):
    """As if the sample had missed whatever is hard in the data."""
    tune(expansion_terms=0, expansion_rows=0, expansion_cancelled_share=1)


def resident(x, y, metric="euclidean"):
    return np.asarray(wk.cdist(wk.to_device(x), wk.to_device(y), metric))


@pytest.mark.parametrize("dim", [256, 259, 768])
@pytest.mark.parametrize("offset", [0, 1000])
def test_pairs_that_cancel_are_redone_one_by_one(dim, offset, declined):
    x = with_near_copies(dim) + offset
    distances = resident(x, x)
    assert_distances(distances, x, x, "euclidean")
    np.testing.assert_array_equal(distances, distances.T)
    assert not distances.diagonal().any()
    assert declined() == 0


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_blocks_pages_and_views(profile, trusting, declined, metric):
    x = with_near_copies(256)
    whole = wk.to_device(x)
    assert_distances(wk.cdist(whole[3:], whole[:131], metric), x[3:], x[:131], metric)
    assert_distances(wk.pdist(whole[1:], metric), x[1:], x[1:], metric)
    assert declined() < 1


@pytest.mark.parametrize("name", HARD)
def test_hard_data_that_the_sample_misses(trusting, name):
    x = HARD[name]
    distances = resident(x, x)
    assert_distances(distances, x, x, "euclidean")
    np.testing.assert_array_equal(distances, distances.T)


def test_unsuited_data_gets_the_bits_of_any_other_call(declined):
    x = HARD["two far clusters"]
    np.testing.assert_array_equal(resident(x, x), wk.cdist(x, x))
    assert declined() == 1


@pytest.mark.parametrize("dim", [768, 4096])
def test_rounding_that_adds_up_one_way(trusting, dim):
    rng = np.random.default_rng(0)
    signs = np.where(rng.random((ROWS, dim)) < np.linspace(0, 1, ROWS)[:, None], 1, -1)
    x = (signs * rng.uniform(0.5, 1, (ROWS, 1))).astype(np.float32)[rng.permutation(ROWS)]
    x[::2] = gaussian(ROWS // 2, dim)
    assert_distances(resident(x, x), x, x, "euclidean")


@pytest.mark.parametrize("span", [4, 256, 330, 400])
def test_integer_sums_stay_exact(trusting, span):
    x = np.random.default_rng(0).integers(0, span, (ROWS, 768)).astype(np.float32) + 5000
    expected = exact(x, x, "sqeuclidean")
    small = expected < 2**24
    np.testing.assert_array_equal(resident(x, x, "sqeuclidean")[small], expected[small])
    np.testing.assert_array_equal(resident(x, x)[small], wk.cdist(x, x)[small])


def test_rows_that_are_padded_further_than_for_differences_fit_a_binding(tiny, tune):
    tune(expansion_terms=0, expansion_rows=0, expansion_dim=0, unroll_dim=0)
    x = gaussian(384, 40)
    assert_distances(resident(x[:70], x), x[:70], x, "euclidean")


def test_unit_weights_keep_the_bits_of_any_other_batch():
    x = with_near_copies(259)
    weighted = wk.cdist(wk.to_device(x), wk.to_device(x), w=np.ones(259))
    np.testing.assert_array_equal(weighted[:9], wk.cdist(x[:9], x, w=np.ones(259)))
