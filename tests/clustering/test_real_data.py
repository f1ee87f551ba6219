"""Clustering by density beside scikit-learn and SciPy, on the world's cities and on Fashion-MNIST."""

from pathlib import Path

import numpy as np
import pytest
from scipy.cluster import hierarchy
from sklearn.cluster import DBSCAN, HDBSCAN
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

import wgpukernels as wk
from bench.fashion_mnist import images

pytestmark = pytest.mark.slow

# GeoNames' places of over 15,000 people (CC BY), from Debian's libtimezonemap-data.
CITIES = Path("/usr/share/libtimezonemap/ui/cities15000.txt")
EARTH_KM = 6371


@pytest.fixture(scope="module")
def cities():
    """Each one's latitude, longitude and population."""
    return np.loadtxt(CITIES, delimiter="\t", usecols=(4, 5, 14), comments=None, encoding="utf-8")


def assert_hdbscan_as_sklearn(x, metric, **tolerances):
    fit, expected = wk.hdbscan(x, 15, 5, metric), HDBSCAN(15, 5, metric=metric, copy=True).fit(x)
    np.testing.assert_allclose(fit.linkage[:, 2], expected._single_linkage_tree_["value"], **tolerances)
    assert fit.labels.max() > 3 and adjusted_rand_score(fit.labels, expected.labels_) > 0.97


@pytest.mark.parametrize(("km", "least", "by_people"), [(30, 5, False), (200, 80, False), (60, 10**6, True)])
def test_dbscan_of_cities(cities, trees, km, least, by_people):
    trees()
    places, weights = np.radians(cities[:, :2]), cities[:, 2] if by_people else None
    expected = DBSCAN(km / EARTH_KM, min_samples=least, metric="haversine").fit(places, sample_weight=weights)
    fit = wk.dbscan(places, km / EARTH_KM, least, "haversine", sample_weight=weights)
    np.testing.assert_array_equal(fit.labels, expected.labels_)
    assert fit.labels.max() > 9


def test_hdbscan_of_cities(cities, trees):
    trees()
    assert_hdbscan_as_sklearn(np.radians(cities[::3, :2]), "haversine", rtol=1e-5)


def test_images():
    x = PCA(48, random_state=0).fit_transform(images("t10k")[:3000]).astype(np.float32)
    expected = hierarchy.linkage(x, "single", "cosine")[:, 2]
    np.testing.assert_allclose(wk.spanning_tree(x, "cosine").distances, expected, atol=1e-5)
    assert_hdbscan_as_sklearn(x, "cosine", atol=1e-5)
    labels = wk.dbscan(x, 0.06, 5, "cosine").labels
    np.testing.assert_array_equal(labels, DBSCAN(0.06, metric="cosine").fit_predict(x))
    assert labels.max() > 3
