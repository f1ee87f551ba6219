"""Each covered call gives the original's result, in its types, and really runs on the GPU."""

import pickle

import hdbscan
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial import distance
from sklearn import cluster, decomposition, metrics, neighbors
from sklearn.datasets import make_blobs
from sklearn.metrics import pairwise
from sklearn.metrics.cluster import _unsupervised

from wgpukernels.accel.calls.checks import _SEARCH_METRICS
from wgpukernels.accel.calls.widening import _DENOMINATORS

X, Y = make_blobs(150, 6, centers=4, random_state=0)
QUERIES = X[:40] + np.random.default_rng(0).normal(size=(40, 6))
FORMS = {
    "float64": lambda x: x,
    "float32": lambda x: x.astype(np.float32),
    "list": lambda x: x.tolist(),
    "frame": lambda x: pd.DataFrame(x, columns=list("abcdef")),
    "sparse": sparse.csr_matrix,
}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
# A warning of ours is an error. scikit-learn gives these two by itself.
pytestmark = pytest.mark.filterwarnings(
    "error", "ignore::sklearn.exceptions.ConvergenceWarning", "ignore:.*but LocalOutlierFactor was fitted"
)


def assert_alike(found, expected, tolerance=1e-4):
    """Check values, types and dtypes, through tuples, dictionaries and ragged arrays."""
    assert type(found) is type(expected)
    assert getattr(found, "dtype", None) == getattr(expected, "dtype", None)
    if isinstance(found, dict):
        assert found.keys() == expected.keys()
        found, expected = (tuple(each[name] for name in found) for each in (found, expected))
    if sparse.issparse(found):
        found, expected = found.toarray(), expected.toarray()
    if isinstance(found, tuple) or getattr(found, "dtype", None) == np.dtype(object):
        for pair in zip(found, expected, strict=True):
            assert_alike(*pair, tolerance)
    elif np.asarray(found).dtype.kind == "f":
        np.testing.assert_allclose(found, expected, tolerance, tolerance)
    else:
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("metric", ["euclidean", "Cosine", "cb", "seuclidean", "hamming"])
@pytest.mark.parametrize("form", ["float64", "float32", "list", "frame"])
def test_scipy(accel, metric, form):
    a, b = FORMS[form](X), FORMS[form](QUERIES)
    assert_alike(*accel.both(lambda: distance.cdist(a, b, metric), "cdist"))
    assert_alike(*accel.both(lambda: distance.pdist(a, metric=metric), "pdist"))


def test_scipy_fills_out(accel):
    out = np.empty((150, 40))
    assert distance.cdist(XA=X, XB=QUERIES, metric="minkowski", p=3, out=out) is out
    assert accel.reports == [("cdist", None)]
    np.testing.assert_allclose(out, (np.abs(X[:, None] - QUERIES) ** 3).sum(axis=2) ** (1 / 3), 1e-5)


@every_form
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_pairwise_distances_and_silhouettes(accel, form, metric):
    for rows in ([form(X)], [form(X), form(QUERIES)]):
        call = lambda rows=rows: pairwise.pairwise_distances(*rows, metric=metric)  # noqa: E731
        assert_alike(*accel.both(call, "pairwise_distances"))
    for function in (_unsupervised.silhouette_samples, metrics.silhouette_score):
        call = lambda function=function: function(form(X), Y.astype(str), metric=metric)  # noqa: E731
        assert_alike(*accel.both(call, "silhouette_samples"))


@every_form
@pytest.mark.parametrize("options", [{}, {"algorithm": "brute"}, {"metric": "cosine", "radius": 0.1}])
def test_searches(accel, form, options):
    model = neighbors.NearestNeighbors(**{"radius": 3} | options).fit(form(X))
    for queries in (form(QUERIES), None):
        assert_alike(*accel.both(lambda q=queries: model.kneighbors(q, 3), "kneighbors"))
        assert_alike(*accel.both(lambda q=queries: model.kneighbors_graph(q, mode="distance"), "kneighbors"))
        within = lambda q=queries: model.radius_neighbors(q, sort_results=True)  # noqa: E731
        assert_alike(*accel.both(within, "radius_neighbors"))


def test_a_row_among_its_copies(accel):
    model = neighbors.NearestNeighbors(n_neighbors=1).fit(np.ones((3, 1)))
    assert_alike(*accel.both(model.kneighbors, "kneighbors"))


def test_unsorted_hits_come_in_the_order_of_a_scan(accel):
    model = neighbors.NearestNeighbors(algorithm="brute", radius=3).fit(np.vstack([X, X[:5]]))
    assert_alike(*accel.both(model.radius_neighbors, "radius_neighbors"))
    assert_alike(*accel.both(lambda: model.radius_neighbors(QUERIES, 2, False), "radius_neighbors"))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "jensenshannon", "mahalanobis"])
def test_a_square_matrix_passes_for_a_precomputed_one(accel, metric):
    rows = np.abs(X)
    matrix = distance.cdist(rows, rows.copy(), metric)
    assert accel.reports == [("cdist", None)] and (matrix == matrix.T).all()
    assert matrix.diagonal().max() < 1e-15


def matrices(rows, metric):
    """Each call that gives distances, with its name."""
    yield lambda: distance.pdist(rows, metric), "pdist"
    yield lambda: distance.cdist(rows[:70], rows, metric), "cdist"
    yield lambda: distance.cdist(rows, rows, metric), "cdist"
    yield lambda: pairwise.pairwise_distances(rows, metric=metric), "pairwise_distances"


@pytest.mark.parametrize("dim", [10, 1000])
@pytest.mark.parametrize("metric", [*_DENOMINATORS, "euclidean"])
def test_distances_between_whole_numbers_are_the_originals_exactly(accel, metric, dim):
    rows = np.random.default_rng(0).random((300, dim)) < 0.4
    rows[:, 0] |= ~rows.any(axis=1)
    for call, name in matrices(rows * 3 if metric == "euclidean" else rows, metric):
        np.testing.assert_array_equal(*accel.both(call, name))


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_near_duplicates_keep_their_small_angles(accel, metric):
    for call, name in matrices(np.vstack([X, X, X + 1e-4 * X[::-1]]), metric):
        found, expected = accel.both(call, name)
        np.testing.assert_allclose(found[expected < 1e-6], expected[expected < 1e-6], 0, 1e-14)
        np.testing.assert_allclose(found, expected, 0, 1e-6)


def test_a_subclass_keeps_its_own_search(accel):
    class LeavingItselfOut(neighbors.KNeighborsClassifier):
        def kneighbors(self, X, return_distance):
            return super().kneighbors(X, 2, False)[:, 1:]

    model = LeavingItselfOut(1, algorithm="brute", metric="cosine").fit(X, np.arange(150) % 3)
    assert_alike(*accel.both(lambda: model.predict_proba(X), "kneighbors"))


def test_seeding_leaves_later_random_draws_alone(accel):
    def next_draw():
        cluster.KMeans(9, n_init=2, random_state=(state := np.random.RandomState(0))).fit(X)
        return state.randint(10**9)

    assert_alike(*accel.both(next_draw, "KMeans.fit", "KMeans.fit (seeding)"))


@pytest.mark.parametrize("solver", ["cd", "mu"])
def test_a_custom_start_is_updated_in_place_as_the_original_does(accel, solver):
    def starts():
        w, h = np.abs(X[:, :2]), np.abs(X[:2])
        decomposition.non_negative_factorization(np.abs(X), w, h, 2, init="custom", solver=solver, max_iter=5)
        return w, h

    assert_alike(*accel.both(starts, "NMF"), 1e-3)


@pytest.mark.parametrize("metric", sorted(_SEARCH_METRICS))
def test_each_listed_metric_means_the_same(accel, metric):
    rows = {"haversine": X[:, :2] / 10, "hamming": X.round(), "jaccard": X > 3}.get(metric, X)
    params = {"seuclidean": {"V": X.var(axis=0)}, "mahalanobis": {"VI": np.linalg.inv(np.cov(X.T))}}.get(
        metric
    )
    for algorithm, valid in neighbors.VALID_METRICS.items():
        if metric in valid:
            model = neighbors.NearestNeighbors(metric=metric, p=3, metric_params=params, algorithm=algorithm)
            assert_alike(*accel.both(lambda m=model: m.fit(rows).kneighbors(rows[:30])[0], "kneighbors"))


@pytest.mark.parametrize(
    ("model", "method", "name"),
    [
        (neighbors.KNeighborsClassifier(), "predict", "kneighbors"),
        (
            neighbors.KNeighborsClassifier(algorithm="brute"),
            "predict_proba",
            "KNeighborsClassifier.predict_proba",
        ),
        (neighbors.KNeighborsClassifier(weights="distance"), "predict_proba", "kneighbors"),
        (neighbors.KNeighborsRegressor(), "predict", "kneighbors"),
        (neighbors.LocalOutlierFactor(novelty=True), "score_samples", "kneighbors"),
        (neighbors.KNeighborsTransformer(), "transform", "kneighbors"),
        (neighbors.RadiusNeighborsTransformer(radius=3), "transform", "radius_neighbors"),
        (neighbors.KernelDensity(bandwidth="scott"), "score_samples", "KernelDensity.score_samples"),
        (neighbors.KernelDensity(bandwidth=4, metric="l1"), "score_samples", "KernelDensity.score_samples"),
    ],
)
@pytest.mark.parametrize("form", ["float32", "frame"])
def test_estimators_that_search(accel, model, method, name, form):
    def call():
        return getattr(model.fit(FORMS[form](X), Y), method)(FORMS[form](X[:40] + 0.1))

    assert_alike(*accel.both(call, name))


@pytest.mark.parametrize("kernel", ["tophat", "epanechnikov", "exponential", "linear", "cosine"])
def test_weighted_densities_keep_the_original_scale(accel, kernel):
    model = neighbors.KernelDensity(kernel=kernel, bandwidth=5).fit(X[:, :2], sample_weight=Y + 1)
    assert_alike(*accel.both(lambda: model.score(QUERIES[:, :2]), "KernelDensity.score_samples"))


def test_a_search_follows_the_fit_and_not_later_parameters(accel):
    for model in (neighbors.NearestNeighbors(algorithm="brute"), neighbors.NearestNeighbors()):
        model.fit(QUERIES).kneighbors(X)
        model.fit(X).set_params(metric="manhattan", n_neighbors=2)
        assert_alike(*accel.both(lambda model=model: model.kneighbors(QUERIES), "kneighbors"))


@every_form
@pytest.mark.parametrize("algorithm", ["lloyd", "elkan"])
def test_kmeans_from_the_same_start(accel, form, algorithm):
    def fit():
        model = cluster.KMeans(4, init="random", n_init=1, random_state=0, algorithm=algorithm)
        model.fit(form(X), sample_weight=Y + 1)
        return vars(model), model.predict(form(QUERIES)), model.transform(form(QUERIES)), model.score(form(X))

    assert_alike(*accel.both(fit, "KMeans.fit", "KMeans.predict", "KMeans.transform"))


def test_kmeans_seeds_on_the_gpu_and_repeats(accel):
    def fit():
        return cluster.KMeans(4, random_state=0).fit(X)

    found, expected = accel.both(fit, "KMeans.fit", "KMeans.fit (seeding)")
    assert found.inertia_ == pytest.approx(expected.inertia_, 1e-5)
    np.testing.assert_array_equal(found.labels_, fit().labels_)


@every_form
@pytest.mark.parametrize(
    "options", [{}, {"solver": "mu", "beta_loss": 1}, {"alpha_W": 0.01, "shuffle": True}]
)
def test_nmf(accel, form, options):
    def fit():
        model = decomposition.NMF(3, max_iter=20, tol=0, random_state=0, **options)
        return model.fit_transform(form(np.abs(X))), model.transform(form(np.abs(QUERIES))), vars(model)

    assert_alike(*accel.both(fit, "NMF"), tolerance=1e-3)


@every_form
@pytest.mark.parametrize("eps", [2, 1e-3])
def test_dbscan(accel, form, eps):
    assert_alike(*accel.both(lambda: vars(cluster.DBSCAN(eps).fit(form(X), None, Y + 1)), "DBSCAN.fit"))


@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"algorithm": "ball_tree", "min_samples": 3}])
def test_scikit_learns_hdbscan(accel, options):
    rows = np.vstack([X, np.full(6, np.nan)])
    fit = lambda: cluster.HDBSCAN(10, copy=True, **options).fit(rows)  # noqa: E731
    found, expected = accel.both(fit, "HDBSCAN.fit")
    assert vars(found).keys() == vars(expected).keys()
    assert_alike(found._single_linkage_tree_["value"], expected._single_linkage_tree_["value"])
    assert_alike(found.labels_, expected.labels_)
    assert_alike(found.dbscan_clustering(2.5) < 0, expected.dbscan_clustering(2.5) < 0)


@pytest.mark.parametrize(
    "algorithm", ["generic", "prims_kdtree", "prims_balltree", "boruvka_kdtree", "boruvka_balltree"]
)
def test_the_hdbscan_package(accel, algorithm):
    def fit():
        options = {"prediction_data": True, "gen_min_span_tree": True, "approx_min_span_tree": False}
        return hdbscan.HDBSCAN(10, 4, algorithm=algorithm, **options).fit(X)

    found, expected = accel.both(fit, "hdbscan.HDBSCAN.fit")
    assert_alike(*(each.single_linkage_tree_.to_numpy()[:, 2] for each in (found, expected)))
    assert_alike(*(np.sort(each.minimum_spanning_tree_.to_numpy()[:, 2]) for each in (found, expected)))
    assert_alike(*(np.sort(each.cluster_persistence_) for each in (found, expected)), tolerance=0.02)
    labels = [
        np.append(each.labels_, hdbscan.approximate_predict(each, QUERIES)[0]) for each in (found, expected)
    ]
    assert metrics.adjusted_rand_score(*labels) == 1
    assert b"wgpukernels" not in pickle.dumps(found)
