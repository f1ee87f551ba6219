"""Searching float64 and int64 rows, against SciPy on the values as given."""

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import assert_nearest, exact, far_clusters, gaussian, nearest, sites, unix_times
from wgpukernels.neighbors.exact import ExactSearch


@pytest.fixture
def passes(monkeypatch, tune):
    """Plans as for a large search, and lists the floats to a value in each pass that ran past its trial."""
    tune(rounding_terms=0, trial_queries=0, trial_terms=0)
    ran, run = [], ExactSearch.run

    def recording(self, step, *arguments):
        ran.append(step.prefilter and step.prefilter.tiling.formula.form.parts)
        return run(self, step, *arguments)

    monkeypatch.setattr(ExactSearch, "run", recording)
    return ran


def test_map_coordinates_from_three_sites(profile):
    x = sites()
    found = wk.knn(x, x, 5)
    np.testing.assert_array_equal(found.ids, nearest(x, x, 5))
    assert_nearest(found, x, x)


@pytest.mark.parametrize("repeats", [1, 3])
def test_one_far_query_changes_nothing_for_the_others(repeats):
    x, queries = unix_times()
    queries = np.tile(queries, (repeats, 1))
    np.testing.assert_array_equal(wk.knn(queries, x, 1).ids, nearest(queries, x, 1))
    offsets, distances, ids = wk.radius_search(queries, x, 0.25)
    expected = exact(queries, x, "euclidean")
    assert len(ids) == 33 * repeats
    np.testing.assert_array_equal(np.diff(offsets), (expected <= 0.25).sum(axis=1))
    np.testing.assert_allclose(
        distances, expected[np.repeat(range(len(queries)), np.diff(offsets)), ids], 1e-5
    )


def test_nanoseconds_keep_their_last_digit():
    x = 1_700_000_000_123_456_789 + np.arange(0, 3000, 3)[:, None]
    found = wk.knn(x[5:50] + 1, x, 2)
    assert (found.distances == [1, 2]).all() and (found.ids[:, 0] == range(5, 50)).all()


@pytest.mark.parametrize("metric", ["sqeuclidean", "cityblock"])
def test_each_kind_of_data_takes_the_cheapest_pass_that_proves_it(passes, metric):
    noise = np.random.default_rng(0).standard_normal((2000, 12))
    for offset, parts in ((0, 1), (1e7, 2), (1e14, 3)):
        x = noise + offset * (-1) ** np.arange(2000)[:, None]
        passes.clear()
        assert_nearest(wk.knn(x[:70], x, 3, metric), x[:70], x, metric)
        assert passes[0] == parts and None not in passes


@pytest.mark.parametrize(
    ("metric", "options"),
    [("euclidean", {}), ("minkowski", {"p": 0.5}), ("chebyshev", {"w": np.arange(30) % 3})],
)
@pytest.mark.slow
def test_queries_that_need_different_passes(passes, tune, metric, options):
    tune(trial_unproven_share=1.0)
    x = far_clusters(2500, 30)
    assert_nearest(wk.knn(x[:200], x, 3, metric, **options), x[:200], x, metric, **options)


@pytest.mark.parametrize("dim", [12, 100])
def test_rows_that_go_up_in_many_chunks(tiny, passes, tune, dim):
    tune(prefilter_rows_per_group=0)
    x = far_clusters(1500, dim)
    assert_nearest(wk.knn(x[:70], x, 1), x[:70], x)
    assert wk.radius_search(x[:70], x, 0)[2].tolist() == list(range(70))


def test_rounding_cannot_hide_a_row_from_the_products_or_from_int8(passes, tune):
    tune(int8_prefilter=True, int8_terms=0, int8_queries=0, int8_rows_per_group=16, trial_unproven_share=1.0)
    x = far_clusters(2500, 32)
    assert_nearest(wk.knn(x[:200], x, 3), x[:200], x)


@pytest.mark.parametrize("radius", [0, 1e-14, 4.0, 1e5])
def test_radius_search_at_any_scale(passes, radius):
    x = far_clusters(600, 12)
    expected = exact(x[:70], x, "euclidean")
    counts = np.diff(wk.radius_search(x[:70], x, radius)[0])
    assert ((expected <= radius * (1 - 1e-5)).sum(axis=1) <= counts).all()
    assert (counts <= (expected <= radius * (1 + 1e-5)).sum(axis=1)).all()


def test_ties_go_to_the_first_row(passes):
    x = np.random.default_rng(0).integers(0, 2, (3000, 12)) + 0.1
    np.testing.assert_array_equal(wk.knn(x[:40], x, 9, "chebyshev").ids, nearest(x[:40], x, 9, "chebyshev"))


def test_wide_queries_of_resident_rows(passes):
    x = gaussian(2000, 12) + np.float32(1e6)
    queries = x[:40] + np.full(12, 1e-3)
    assert_nearest(wk.knn(queries, wk.to_device(x), 3), queries, x)


def test_hamming_of_64_bit_labels():
    x = np.random.default_rng(0).choice([0, 2**32, 2**62, 2**62 + 1], (2000, 12))
    expected = (x[:40, None] != x).mean(axis=2)
    np.testing.assert_array_equal(wk.knn(x[:40], x, 5, "hamming").ids, expected.argsort(kind="stable")[:, :5])


@pytest.mark.parametrize("count", [1, 40])
def test_a_value_past_float32_is_named(count):
    x = np.random.default_rng(0).random((2000, 2))
    x[1500, 1] = -1e39
    with pytest.raises(ValueError, match=r"vectors holds a value of magnitude 1e\+39"):
        wk.knn(x[:count], x, 1)
    with pytest.raises(ValueError, match=r"vectors holds a value of magnitude 1e\+39"):
        wk.radius_search(x[:count], x, 0.1)
    with pytest.raises(ValueError, match=r"queries holds a value of magnitude 1e\+39"):
        wk.knn(x[1500 : 1500 + count], x[:1500], 1)


@pytest.mark.parametrize("radius", [0.01, 0.02, 0.0100005])
def test_hits_on_the_boundary_are_all_counted(radius):
    """Two floats a value misjudge these steps by more than the relative bound."""
    x = np.r_[0, 1.7e9 + np.arange(600) * 0.01][:, None]
    offsets, distances, ids = wk.radius_search(x, x, radius)
    within = np.float32(np.abs(x - x.T)) <= np.float32(radius)
    np.testing.assert_array_equal(np.diff(offsets), within.sum(axis=1))
    assert len(ids) == len(distances) == within.sum()
