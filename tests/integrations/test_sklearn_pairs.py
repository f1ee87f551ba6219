"""The predictors, `KernelDensity` and the functions of all pairs, against scikit-learn's own."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn import metrics, neighbors
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

import wgpukernels as wk
from tests.support import exact, gaussian
from wgpukernels.integrations import sklearn as ours

X, QUERIES = gaussian(300, 3).astype(np.float64), gaussian(40, 3, 1).astype(np.float64)
LABELS = np.array(["a", "b", "c"])[X.argmax(axis=1)]


@parametrize_with_checks(
    [
        ours.KernelDensity(),
        ours.KNeighborsClassifier(),
        ours.KNeighborsRegressor(),
        ours.LocalOutlierFactor(),
        ours.LocalOutlierFactor(novelty=True),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("options", [{}, {"weights": "distance", "metric": "cosine"}, {"p": 1}], ids=str)
def test_predictions_come_from_our_search_and_equal_scikit_learns(options, launches):
    got, peer = (each.KNeighborsClassifier(7, **options).fit(X, LABELS) for each in (ours, neighbors))
    for queries in (QUERIES, None):
        launches.clear()
        np.testing.assert_array_equal(got.predict(queries), peer.predict(queries))
        assert launches
        np.testing.assert_allclose(got.predict_proba(queries), peer.predict_proba(queries), 0, 1e-3)
    got, peer = (each.KNeighborsRegressor(7, **options).fit(X, X[:, :2]) for each in (ours, neighbors))
    np.testing.assert_allclose(got.predict(QUERIES), peer.predict(QUERIES), 0, 1e-3)


def test_scikit_learn_can_be_fitted_from_our_classifier():
    x, y = gaussian(50, 4), np.arange(50) % 3
    found = neighbors.NearestNeighbors().fit(ours.KNeighborsClassifier().fit(x, y)).kneighbors(x)[1]
    np.testing.assert_array_equal(found, neighbors.NearestNeighbors().fit(x).kneighbors(x)[1])


def test_outlier_factors_equal_scikit_learns():
    got, peer = (
        each.LocalOutlierFactor(novelty=True, contamination=0.1).fit(X) for each in (ours, neighbors)
    )
    np.testing.assert_allclose(got.negative_outlier_factor_, peer.negative_outlier_factor_, 1e-5)
    np.testing.assert_allclose(got.decision_function(QUERIES), peer.decision_function(QUERIES), 0, 1e-5)


def test_predictors_take_the_forms_and_metrics_of_the_library():
    column = pd.DataFrame({"embedding": list(X)})
    got = ours.KNeighborsClassifier(metric=wk.Metric("abs(a - b)")).fit(column, LABELS)
    expected = neighbors.KNeighborsClassifier(p=1).fit(X, LABELS).predict(QUERIES)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(got)).predict(wk.to_device(QUERIES)), expected)


@pytest.mark.parametrize("kernel", ["gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine"])
@pytest.mark.parametrize("weights", [None, np.arange(300) * 1e40], ids=["plain", "weighted"])
def test_densities_equal_scikit_learns(kernel, weights):
    got, peer = (
        each.KernelDensity(kernel=kernel, bandwidth=1.5).fit(X, sample_weight=weights)
        for each in (ours, neighbors)
    )
    # scikit-learn's trees lose precision where they prune, so its tree has one leaf.
    peer.set_params(leaf_size=len(X)).fit(X, sample_weight=weights)
    np.testing.assert_allclose(got.score_samples(QUERIES), peer.score_samples(QUERIES), 1e-5, 2e-5)


def test_a_density_far_from_every_row_and_far_from_the_origin():
    times = 1.7e9 + X[:, :1] * 60
    queries = np.array([[1.7e9 + 0.25], [1.7e9 + 1e5]])
    expected = special.logsumexp(-exact(queries, times, "sqeuclidean") / 8, axis=1) - np.log(
        300 * 2 * np.sqrt(2 * np.pi)
    )
    np.testing.assert_allclose(
        ours.KernelDensity(bandwidth=2).fit(times).score_samples(queries), expected, 1e-5
    )


@pytest.mark.parametrize("metric", ["dice", "braycurtis"])
def test_densities_under_metrics_that_divide(metric):
    rows = [[2, 0, 3], [1, 1, 0], [0, 0, 0]][: 2 + (metric == "braycurtis")]
    got, peer = (
        each.KernelDensity(metric=metric).fit(rows).score_samples(rows) for each in (ours, neighbors)
    )
    np.testing.assert_allclose(got, peer, 1e-5)


@pytest.mark.parametrize("dim", [2, 4])
def test_the_cosine_kernel_integrates_to_one_in_even_dimensions(dim):
    radii, model = (np.arange(2000) + 0.5) / 1000, ours.KernelDensity(kernel="cosine", bandwidth=2)
    density = np.exp(model.fit(np.zeros((1, dim))).score_samples(radii[:, None] * np.eye(1, dim)))
    spheres = 2 * np.pi ** (dim / 2) / special.gamma(dim / 2) * radii ** (dim - 1)
    assert (density * spheres).sum() / 1000 == pytest.approx(1, abs=1e-5)


def test_a_failed_fit_changes_no_prediction_and_names_its_cause():
    model = ours.KNeighborsClassifier(1).fit([[0], [5]], ["low", "high"])
    with pytest.raises(ValueError, match="inconsistent numbers"):
        model.fit([[5], [0], [9]], ["a"])
    assert model.predict([[0]]).tolist() == ["low"]
    with pytest.raises(ValueError, match=r"X\b.*radians"):
        ours.KernelDensity(metric="haversine").fit([[0, 0], [50, 8]])


def test_bandwidths_samples_and_refitting():
    for rule in ("scott", "silverman"):
        got, peer = (each.KernelDensity(bandwidth=rule) for each in (ours, neighbors))
        for rows in (X, QUERIES):
            np.testing.assert_allclose(*(each.fit(rows).sample(5, random_state=0) for each in (got, peer)))
    grid = {"bandwidth": [0.05, 0.5, 5]}
    assert GridSearchCV(ours.KernelDensity(), grid, cv=2).fit(X).best_params_ == {"bandwidth": 0.5}


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "seuclidean", "mahalanobis", "dice"])
def test_pairwise_distances_equal_scikit_learns(metric):
    x = np.maximum(gaussian(40, 9), 0.0, dtype=np.float64)
    x[:, 0], x[3] = x[:, 0] + 0.1, x[3] * (metric != "cosine") + (metric == "dice")
    with warnings.catch_warnings(action="ignore"):
        expected = metrics.pairwise_distances(x, metric=metric)
    np.testing.assert_allclose(ours.pairwise_distances(x, metric=metric), expected, 1e-5, 1e-6, strict=True)


def test_pairwise_distances_of_two_operands():
    a, b = sparse.csr_matrix(X[:9] * (X[:9] > 0.5), dtype=np.float32), QUERIES.astype(np.float32)
    got, expected = (each.pairwise_distances(a, b, "cosine", n_jobs=2) for each in (ours, metrics))
    np.testing.assert_allclose(got, expected, 0, 1e-5, strict=True)
    with pytest.raises(ValueError, match="NaN"):
        ours.pairwise_distances([[np.nan]])
    with pytest.raises(ValueError, match="V"):
        ours.pairwise_distances(X, QUERIES, "seuclidean")


@pytest.mark.parametrize(
    "options", [{}, {"metric": "minkowski", "p": 1}, {"sample_size": 99, "random_state": 0}], ids=str
)
def test_silhouettes_equal_scikit_learns(options):
    expected = metrics.silhouette_score(X, LABELS, **options)
    assert ours.silhouette_score(X, LABELS, **options) == pytest.approx(expected, abs=1e-6)
    assert ours.silhouette_score(wk.to_device(X), pd.Series(LABELS), **options) == pytest.approx(
        expected, abs=1e-6
    )


def test_silhouettes_of_each_row_and_of_a_given_matrix():
    expected = metrics.silhouette_samples(X, LABELS)
    np.testing.assert_allclose(ours.silhouette_samples(X, LABELS), expected, 0, 1e-5, strict=True)
    np.testing.assert_allclose(
        ours.silhouette_samples(exact(X, X, "euclidean"), LABELS, metric="precomputed"), expected
    )
    with pytest.raises(ValueError, match="Number of labels is 1"):
        ours.silhouette_score(X, np.zeros(len(X)))
