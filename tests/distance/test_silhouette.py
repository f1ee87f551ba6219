"""`silhouette_samples`, against scikit-learn's on a float64 matrix."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import metrics

import wgpukernels as wk
from tests.support import gaussian, search_distances, sites

LABELS = np.append(np.random.default_rng(0).integers(-1, 6, 398), [7, 8])
X = gaussian(400, 12) + LABELS[:, None].astype(np.float32)


def assert_silhouettes(found, x, labels, metric="euclidean", **options):
    distances = search_distances(x, x, metric, **options)
    np.fill_diagonal(distances, 0)
    expected = metrics.silhouette_samples(distances, labels, metric="precomputed")
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected, 0, 3e-5)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("form", [np.asarray, wk.to_device, sparse.csr_array])
def test_it_equals_scikit_learns(form, metric):
    x = X.copy()
    x[3], x[10:20] = 0, x[9]
    found = wk.silhouette_samples(form(x), LABELS, metric)
    assert isinstance(found, wk.DeviceArray) == (form is wk.to_device)
    assert_silhouettes(found, x, LABELS, metric)


@pytest.mark.parametrize("scale", [1, 1e22])
def test_many_clusters_in_many_chunks(tiny, scale):
    x, labels = gaussian(900, 40) * np.float32(scale), np.random.default_rng(0).integers(0, 300, 900)
    assert_silhouettes(wk.silhouette_samples(x, labels), x, labels)


def test_a_rows_distance_from_itself_is_left_out():
    assert_silhouettes(wk.silhouette_samples(X > 2, LABELS, "russellrao"), X > 2, LABELS, "russellrao")


def test_coordinates_keep_their_precision():
    x = sites()[::7]
    labels = np.char.add(np.repeat(["a", "b", "c"], 100), np.where(x[:, 0] % 1000 < 15, "west", "east"))
    assert_silhouettes(wk.silhouette_samples(x, labels), x, labels)


@pytest.mark.parametrize(
    ("form", "metric", "options"),
    [
        (np.asarray, "cosine", {}),
        (sparse.csr_array, "cosine", {}),
        (np.asarray, "correlation", {"w": np.arange(12.0)}),
    ],
)
def test_nearly_parallel_rows(form, metric, options):
    x, labels = 1e4 * np.arange(1, 13) + X.astype(float), LABELS.copy()
    x[:3], labels[:3] = 0, 9
    assert_silhouettes(
        wk.silhouette_samples(form(x), labels, metric, **options), x, labels, metric, **options
    )


def test_equal_rows_score_zero():
    labels = wk.to_device([0, 0, 0, 1, 1, 1], "int64")
    np.testing.assert_array_equal(wk.silhouette_samples(np.ones((6, 2), np.float32), labels), 0)


@pytest.mark.parametrize(
    ("x", "labels", "error", "message"),
    [
        (X, LABELS[1:], ValueError, r"labels must have shape \(400,\)"),
        (X, np.zeros(400), ValueError, "from 2 to 399 clusters"),
        (X, np.arange(400), ValueError, "got 400"),
        (X[:3], [0, np.nan, 0], ValueError, r"labels\[1\] is NaN"),
        (X[:3], ["a", None, "a"], TypeError, "labels must be all numbers or all names"),
        (np.where(np.arange(400)[:, None] == 7, np.nan, X), LABELS, ValueError, "row 7 of x holds NaN"),
        (X * np.float32(1e37), LABELS, ValueError, "more than float32's"),
    ],
)
def test_mistakes_are_named(x, labels, error, message):
    with pytest.raises(error, match=message):
        wk.silhouette_samples(x, labels)
