"""The `DBSCAN` and `HDBSCAN` estimators, against scikit-learn's own."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.utils.estimator_checks import parametrize_with_checks

import wgpukernels as wk
from tests.support import blobs
from wgpukernels.integrations.sklearn import DBSCAN, HDBSCAN

X = blobs(500, 3, 6).astype(np.float64)


@parametrize_with_checks([DBSCAN(), HDBSCAN()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("options", "form"),
    [
        ({}, np.asarray),
        ({"metric": "minkowski", "p": 1}, sparse.csr_array),
        ({"metric": "seuclidean", "metric_params": {"V": np.array([1.0, 2, 3])}}, pd.DataFrame),
        ({"metric": "precomputed"}, pairwise_distances),
        ({"min_samples": 400}, np.asarray),
    ],
)
def test_dbscan_has_scikit_learns_attributes(options, form):
    weights = np.arange(len(X)) % 3
    got, peer = (
        each(0.9, **options).fit(form(X), sample_weight=weights) for each in (DBSCAN, cluster.DBSCAN)
    )
    for name in ("labels_", "core_sample_indices_", "n_features_in_"):
        np.testing.assert_array_equal(getattr(got, name), getattr(peer, name), strict=True)
    assert not (got.components_ != peer.components_).sum()


@pytest.mark.parametrize(("metric", "cut"), [("euclidean", 3), ("cosine", 0.005)])
def test_hdbscan_has_scikit_learns_attributes(metric, cut):
    x = blobs(500, 12, 6).astype(np.float64)  # with fewer columns, cosine distances are near their rounding
    options = {"min_samples": 1, "metric": metric, "store_centers": "both", "copy": True}
    got, peer = (each(20, **options).fit(x) for each in (HDBSCAN, cluster.HDBSCAN))
    order = pd.unique(peer.labels_[peer.labels_ >= 0])
    np.testing.assert_array_equal(np.append(order, -1)[got.labels_], peer.labels_, strict=True)
    np.testing.assert_allclose(got.probabilities_, peer.probabilities_, atol=1e-3, strict=True)
    np.testing.assert_allclose(got.centroids_, peer.centroids_[order], atol=1e-3)
    np.testing.assert_array_equal(got.medoids_, peer.medoids_[order])
    assert adjusted_rand_score(got.dbscan_clustering(cut), peer.dbscan_clustering(cut)) == 1
    np.testing.assert_array_equal(HDBSCAN(20, **options).fit(sparse.csr_array(x)).medoids_, got.medoids_)


def test_hdbscan_takes_precomputed_distances():
    labels = HDBSCAN(20, 1, metric="precomputed", copy=True).fit_predict(pairwise_distances(X))
    assert adjusted_rand_score(labels, HDBSCAN(20, 1).fit_predict(X)) == 1


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_hdbscan_labels_rows_with_nan_or_inf_apart(form):
    x = X.copy()
    x[[0, 7], 1], x[[7, 499], 2] = np.nan, -np.inf
    got, peer = HDBSCAN(20, 1, store_centers="both").fit(form(x)), cluster.HDBSCAN(20, 1, copy=True).fit(x)
    assert got.labels_[[0, 7, 499]].tolist() == [-3, -3, -2] and np.isfinite(got.centroids_).all()
    assert adjusted_rand_score(got.labels_, peer.labels_) == 1
    np.testing.assert_allclose(got.probabilities_, peer.probabilities_, 1e-4)
    assert adjusted_rand_score(got.dbscan_clustering(0.8), peer.dbscan_clustering(0.8)) == 1
    np.testing.assert_array_equal(got.predict(form(x)), got.labels_)
    assert got.predict(form(x[:1])).tolist() == [-3]


@pytest.mark.parametrize(
    "model", [DBSCAN(1.0), HDBSCAN(15), HDBSCAN(15, metric=wk.Metric("abs(a - b)"))], ids=str
)
def test_what_bertopic_does_with_a_cluster_model(model):
    """It passes `y`, reads `labels_`, pickles the model, and calls `predict` for new documents."""
    x = X.astype(np.float32)
    model = pickle.loads(pickle.dumps(model.fit(x[:400], y=None)))
    assert model.labels_.max() > 2 and (model.predict(x[:400]) == model.labels_).mean() > 0.99
    labels, nearest = model.predict(x[400:]), pairwise_distances(x[400:], x[:400]).argmin(axis=1)
    assert (labels == model.labels_[nearest]).mean() > 0.85
    assert (model.predict(wk.to_device(x[:9] + 99)) == -1).all()


def test_with_no_cluster_every_prediction_is_noise():
    for model in (DBSCAN(1e-9), HDBSCAN(400, 5, store_centers="both")):
        assert (model.fit(X).predict(X) == -1).all()


def test_dbscans_predictions_include_the_boundary():
    x = np.array([[0], [0.1], [0.2]])
    assert DBSCAN(0.1, min_samples=3).fit(x).predict([*x, [0.2001]]).tolist() == [0, 0, 0, -1]
