"""What the tests of dense and sparse k-means share."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.cluster import KMeans

import wgpukernels as wk
from tests.support import exact


def dense(x):
    return x.toarray() if sparse.issparse(x) else x


def assert_follows_scikit_learn(x, init, sample_weight=None, **options):
    fit = wk.kmeans(x, len(init), init=init, sample_weight=sample_weight, **options)
    peer = KMeans(len(init), init=init, **options).fit(dense(x).astype(float), sample_weight=sample_weight)
    assert fit.n_iter == peer.n_iter_
    np.testing.assert_array_equal(fit.labels, peer.labels_)
    np.testing.assert_allclose(fit.centers, peer.cluster_centers_, rtol=1e-6, atol=2e-6)
    assert fit.inertia == pytest.approx(peer.inertia_, rel=1e-6)
    return fit


def assert_consistent(fit, x, metric="sqeuclidean", weights=1):
    distances = exact(dense(x), fit.centers, metric)
    own = distances[np.arange(x.shape[0]), np.asarray(fit.labels)]
    assert (own <= distances.min(axis=1) * (1 + 2e-5) + 1e-6 * (metric == "cosine")).all()
    assert fit.inertia == pytest.approx((weights * own).sum(), rel=1e-5)


def assert_same(fit, other):
    np.testing.assert_array_equal(fit.labels, other.labels)
    np.testing.assert_array_equal(fit.centers, other.centers)
    assert (fit.inertia, fit.n_iter) == (other.inertia, other.n_iter)
