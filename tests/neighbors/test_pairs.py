"""`pairs_within`, against the upper triangle of SciPy's matrix."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import wgpukernels as wk
from tests.support import exact, gaussian, sites
from wgpukernels.neighbors import pairs
from wgpukernels.neighbors.prefilter import Prefilter
from wgpukernels.runtime import host
from wgpukernels.runtime.device import current_device

X = (gaussian(600, 24) * 0.6).round()
X[500:530] = X[3]


@pytest.fixture
def bands(monkeypatch):
    """Cut small arrays into several bands, and give a list of the queries and rows of each search."""
    device, searched, within = current_device(), [], pairs.within
    monkeypatch.setattr(device, "limits", replace(device.limits, block_terms=1 << 14))
    monkeypatch.setattr(pairs, "_ORDERED_HITS", 100)
    monkeypatch.setattr(
        pairs,
        "within",
        lambda *given, **named: searched.append((given[2].count, given[3].count)) or within(*given, **named),
    )
    return searched


def assert_pairs(found, distances, radius):
    i, j = np.nonzero(np.triu(distances <= radius, 1))
    assert len(i) > 20
    np.testing.assert_array_equal(np.asarray(found.i), i.astype(np.int64), strict=True)
    np.testing.assert_array_equal(np.asarray(found.j), j.astype(np.int64), strict=True)
    np.testing.assert_allclose(found.distances, distances[i, j], 1e-5, 1e-6)


@pytest.mark.parametrize("form", [np.asarray, wk.to_device, sparse.csr_array])
@pytest.mark.parametrize(("metric", "radius"), [("euclidean", 3), ("dot", -9)])
def test_each_pair_comes_once_and_in_order(bands, form, metric, radius):
    found = wk.pairs_within(form(X), radius, metric)
    assert isinstance(found.i, wk.DeviceArray) == (form is wk.to_device)
    assert_pairs(found, exact(X, X, metric), radius)
    assert sum(queries * rows for queries, rows in bands) < 0.65 * len(X) ** 2


@pytest.mark.parametrize(
    "fields",
    [{}, {"int8_prefilter": True, "int8_terms": 0, "int8_rows_per_group": 1, "matrix_units": True}],
    ids=["float32", "int8"],
)
def test_a_prefilter_skips_the_rows_before_its_queries(fields, tune, monkeypatch):
    tune(prefilter_rows_per_group=0, **fields)
    monkeypatch.setattr("wgpukernels.neighbors.radius._FIRST_HITS", 16)
    monkeypatch.setattr(pairs, "_BAND_BLOCKS", 1 << 30)
    monkeypatch.setattr(current_device(), "limits", replace(current_device().limits, block_terms=1 << 24))
    x, skipped, find_minima = (gaussian(2500, 24) * 0.6).round(), [], Prefilter.find_minima
    x[500::70] = x[3]
    monkeypatch.setattr(
        Prefilter, "find_minima", lambda *given: skipped.append(given[-1]) or find_minima(*given)
    )
    assert_pairs(wk.pairs_within(x, 2), exact(x, x, "euclidean"), 2)
    assert max(skipped) > 10


def test_options_come_from_all_the_rows(bands):
    x = X * np.linspace(1, 3, len(X), dtype=np.float32)[:, None]
    distances = exact(x, x, "seuclidean", V=x.var(axis=0, ddof=1, dtype=float))
    assert_pairs(wk.pairs_within(x, 2.5, "seuclidean"), distances, 2.5)


def test_a_metric_that_is_not_symmetric_goes_from_i_to_j():
    x = np.arange(30.0)[:, None]
    assert_pairs(wk.pairs_within(x, -20, wk.Metric("a - b")), x - x.T, -20)


def test_coordinates_by_trees(bands, trees, launches):
    trees()
    x = sites()
    assert_pairs(wk.pairs_within(x, 0.5), exact(x, x, "euclidean"), 0.5)
    assert launches["walk"] and len(bands) > 1


def test_many_chunks(tiny):
    assert_pairs(wk.pairs_within(np.tile(X, 2), 4, "cityblock"), 2 * exact(X, X, "cityblock"), 4)


def test_a_thousand_copies_of_one_row():
    x = np.vstack([X[:100], np.tile(gaussian(1, 24), (1000, 1))])
    found = wk.pairs_within(x, 0, "cosine")
    assert len(found.i) == 1000 * 999 // 2 and not found.distances.any()
    assert wk.connected_components(len(x), found.i, found.j).tolist() == [*range(100)] + [100] * 1000


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_result_that_cannot_fit_is_refused_before_any_is_stored(bands, form, monkeypatch, launches):
    monkeypatch.setattr(host, "host_memory", lambda: 1 << 20)
    with pytest.raises(MemoryError, match=r"at least [\d,]+ pairs within the radius, which need [\d.]+ MiB"):
        wk.pairs_within(form(X), 100)
    assert not launches["results"]


@pytest.mark.parametrize("rows", [0, 1])
def test_no_pairs(rows):
    assert [each.shape for each in wk.pairs_within(X[:rows], 1)] == [(0,)] * 3


@pytest.mark.parametrize("form", [np.asarray, wk.to_device, sparse.csr_array])
def test_nan_is_named_by_its_row(bands, form):
    x = X.copy()
    x[450, 2] = np.nan
    with pytest.raises(ValueError, match="row 450 of x holds NaN"):
        wk.pairs_within(form(x), 1)
