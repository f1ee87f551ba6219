"""cdist and pdist over metrics, shapes and places."""

import dataclasses

import numpy as np
import pytest
from scipy.spatial import distance

import wgpukernels as wk
from tests.support import assert_distances, gaussian

# One of each kind of row in the table. test_scipy_metrics.py has the rest, and what is particular to them.
KINDS = "euclidean sqeuclidean cityblock chebyshev cosine correlation hamming jaccard dot braycurtis"
CASES = [(name, {}) for name in KINDS.split()] + [("minkowski", {"p": p}) for p in (0.5, 3, 4.5)]
every_metric = pytest.mark.parametrize(("metric", "options"), CASES, ids=str)
AWKWARD_SIZES = [1, 2, 3, 7, 8, 9, 31, 33, 62, 63, 64, 65, 66, 126, 127, 128, 129, 130, 255]


def sparse(rows, dim, seed):
    """Half zeros, so that the equality metrics have something to count."""
    return np.maximum(gaussian(rows, dim, seed), 0) * np.sign(gaussian(rows, dim, seed + 100))


@every_metric
def test_random_shapes_match_scipy(profile, metric, options):
    shapes = np.random.default_rng(1).choice(AWKWARD_SIZES, (8, 3))
    for n, m, dim in [*shapes, (300, 270, 70)]:
        a, b = sparse(n, dim, 0), sparse(m, dim, 1)
        got = wk.cdist(a, b, metric, **options)
        assert isinstance(got, np.ndarray)
        assert got.dtype == np.float32
        assert_distances(got, a, b, metric, **options)
        assert_distances(wk.pdist(a, metric, **options), a, a, metric, **options)


@every_metric
def test_resident_results_equal_host_results(profile, metric, options):
    a, b = sparse(333, 67, 0), sparse(201, 67, 1)
    on_device = wk.cdist(wk.to_device(a)[5:], b, metric, **options)
    assert isinstance(on_device, wk.DeviceArray)
    np.testing.assert_array_equal(on_device, wk.cdist(a[5:], b, metric, **options))
    condensed = wk.pdist(wk.to_device(a)[3:], metric, **options)
    assert isinstance(condensed, wk.DeviceArray)
    np.testing.assert_array_equal(condensed, wk.pdist(a[3:], metric, **options))


@every_metric
def test_twenty_thousand_dimensions(metric, options):
    a, b = sparse(3, 20_000, 0), sparse(5, 20_000, 1)
    assert_distances(wk.cdist(a, b, metric, **options), a, b, metric, **options)


@pytest.mark.parametrize(("metric", "options"), [("correlation", {}), ("minkowski", {"p": 3})])
def test_the_longest_row_fits_the_loop_budget(metric, options):
    a, b = gaussian(2, 131_072), gaussian(2, 131_072, 1)
    assert_distances(wk.cdist(a, b, metric, **options), a, b, metric, **options)


@every_metric
def test_rows_without_columns(metric, options):
    a, b = np.empty((3, 0)), np.empty((2, 0))
    expected = np.nan if metric in ("cosine", "correlation", "hamming", "braycurtis") else 0
    np.testing.assert_array_equal(wk.cdist(a, b, metric, **options), np.full((3, 2), expected))
    np.testing.assert_array_equal(wk.pdist(wk.to_device(a), metric, **options), np.full(3, expected))


@pytest.mark.parametrize("place", [np.asarray, wk.to_device])
def test_no_rows(place):
    x = gaussian(4, 3)
    assert np.asarray(wk.cdist(place(x[:0]), x)).shape == (0, 4)
    assert np.asarray(wk.cdist(x, place(x[:0]))).shape == (4, 0)
    assert np.asarray(wk.pdist(place(x[:0]))).shape == (0,)
    assert np.asarray(wk.pdist(place(x[:1]))).shape == (0,)


@pytest.mark.parametrize("place", [np.asarray, wk.to_device])
@pytest.mark.parametrize(("n", "m"), [(3, 40_001), (40_001, 3)])
def test_result_rows_longer_and_far_shorter_than_a_binding(tiny, place, n, m):
    a, b = gaussian(n, 3), gaussian(m, 3, 1)
    assert_distances(wk.cdist(place(a), b), a, b, "euclidean")


@pytest.mark.parametrize("place", [np.asarray, wk.to_device])
@pytest.mark.parametrize("points", [64, 65, 66, 129, 513])
def test_many_small_submissions(place, points, tiny, monkeypatch):
    monkeypatch.setattr(tiny, "limits", dataclasses.replace(tiny.limits, block_terms=1))
    x = gaussian(points, 5)
    assert_distances(wk.pdist(place(x)), x, x, "euclidean")
    assert_distances(wk.cdist(place(x), x), x, x, "euclidean")


def test_a_grid_past_65535_workgroups():
    x = gaussian(32 * 65_536 + 70, 1)
    np.testing.assert_array_equal(wk.cdist(wk.to_device(x), [[0]], "cityblock"), np.abs(x))


def test_pdist_of_4098_rows_puts_every_pair_in_its_place():
    x = np.random.default_rng(0).integers(0, 1 << 20, (4098, 2))
    expected = distance.pdist(x, "cityblock")
    np.testing.assert_array_equal(wk.pdist(x, "cityblock"), expected)
    np.testing.assert_array_equal(wk.pdist(wk.to_device(x), "cityblock"), expected)


def test_aliases_and_letter_case():
    a, b = sparse(5, 9, 0), sparse(4, 9, 1)
    names = {
        "L2": "euclidean",
        "manhattan": "cityblock",
        "l1": "cityblock",
        "Cos": "cosine",
        "ch": "chebyshev",
    }
    for alias, name in names.items():
        assert_distances(wk.cdist(a, b, alias), a, b, name)
    for p, name in {1: "cityblock", 2: "euclidean", np.inf: "chebyshev"}.items():
        assert_distances(wk.cdist(a, b, "minkowski", p=p, w=None), a, b, name)
    assert_distances(wk.cdist(a, b, "minkowski"), a, b, "euclidean")


def test_out_takes_float64_memmaps_views_and_device_arrays(profile, tmp_path):
    a, b = gaussian(200, 90), gaussian(210, 90, 1)
    for call, inputs in ((wk.cdist, (a, b)), (wk.pdist, (b,))):
        expected = call(*inputs)
        outs = [
            np.full(expected.shape, np.nan),
            np.full(expected.shape, np.nan, np.float32, order="F")[::-1],
            np.memmap(tmp_path / call.__name__, np.float32, "w+", shape=expected.shape),
            wk.to_device(np.full(expected.shape, np.nan)),
        ]
        for out in outs:
            assert call(*inputs, out=out) is out
            np.testing.assert_array_equal(out, expected)
        host = np.empty_like(expected)
        np.testing.assert_array_equal(call(*map(wk.to_device, inputs), out=host), expected)


def test_out_slice_leaves_its_neighbours_alone(profile):
    a, b = gaussian(150, 4), gaussian(131, 4, 1)
    whole = wk.to_device(np.full((160, 131), -1))
    wk.cdist(a, b, out=whole[3:153])
    np.testing.assert_array_equal(whole, np.pad(wk.cdist(a, b), ((3, 7), (0, 0)), constant_values=-1))


def test_progress_is_silent_unless_asked_for(capsys):
    x = gaussian(70, 3)
    wk.pdist(x)
    assert capsys.readouterr() == ("", "")
    wk.pdist(x, progress=True)
    assert "100%" in capsys.readouterr().err
