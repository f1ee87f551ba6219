"""The estimators, against scikit-learn's own and its estimator checks."""

import pickle

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import neighbors
from sklearn.cluster import DBSCAN, KMeans
from sklearn.datasets import load_digits, make_blobs
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning
from sklearn.manifold import TSNE, Isomap, trustworthiness
from sklearn.metrics import DistanceMetric
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import wgpukernels as wk
from tests.support import QUICK, gaussian, recall, sites
from wgpukernels.integrations import sklearn as ours

X, QUERIES = gaussian(300, 7).astype(np.float64), gaussian(40, 7, 1).astype(np.float64)
METRICS = [
    {},
    {"p": 1},
    {"metric_params": {"w": np.arange(1.0, 8)}, "p": 3},
    {"metric": "cosine"},
    {"metric": "correlation"},
    {"metric": "chebyshev"},
    {"metric": "mahalanobis", "metric_params": {"VI": np.diag(np.arange(1.0, 8))}},
]


@parametrize_with_checks(
    [
        ours.NearestNeighbors(),
        ours.KNeighborsTransformer(),
        ours.KNeighborsTransformer(algorithm="hnsw", hnsw_params=QUICK),
        ours.RadiusNeighborsTransformer(),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def assert_same_graph(got, expected):
    assert (type(got), got.shape, got.dtype) == (type(expected), expected.shape, expected.dtype)
    got, expected = got.sorted_indices(), expected.sorted_indices()
    np.testing.assert_array_equal(got.indptr, expected.indptr)
    np.testing.assert_array_equal(got.indices, expected.indices)
    np.testing.assert_allclose(got.data, expected.data, 1e-5, 1e-6)


@pytest.mark.parametrize("options", METRICS, ids=lambda options: options.get("metric", str(options.get("p"))))
def test_searches_and_graphs_equal_scikit_learns(options):
    got, peer = (module.NearestNeighbors(algorithm="brute", **options).fit(X) for module in (ours, neighbors))
    radius = 1.001 * np.quantile(peer.kneighbors()[0], 0.71)  # clear of any pair's own distance
    for queries in (None, QUERIES, X.copy()):
        distances, ids = got.kneighbors(queries, 4)
        np.testing.assert_allclose(distances, peer.kneighbors(queries, 4)[0], 1e-5, 1e-6)
        np.testing.assert_array_equal(ids, peer.kneighbors(queries, 4, return_distance=False), strict=True)
        found = got.radius_neighbors(queries, radius, return_distance=False)
        expected = peer.radius_neighbors(queries, radius, sort_results=True)[1]
        assert found.dtype == object and [*map(list, found)] == [*map(list, expected)]
        for mode in ("distance", "connectivity"):
            assert_same_graph(*(each.kneighbors_graph(queries, mode=mode) for each in (got, peer)))
            assert_same_graph(*(each.radius_neighbors_graph(queries, radius, mode) for each in (got, peer)))


@pytest.mark.parametrize("algorithm", ["brute", "hnsw"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_distance_graph_starts_each_row_with_an_explicit_zero(algorithm, metric):
    options = {"n_neighbors": 9, "metric": metric}
    graph = ours.KNeighborsTransformer(algorithm=algorithm, hnsw_params=QUICK, **options).fit_transform(X)
    expected = neighbors.KNeighborsTransformer(**options).fit_transform(X)
    distances, ids = graph.data.reshape(300, 10), graph.indices.reshape(300, 10)
    np.testing.assert_array_equal(ids[:, 0], range(300))
    assert not distances[:, 0].any() and (np.diff(distances) >= 0).all()
    assert recall(ids, expected.indices.reshape(300, 10)) >= (1 if algorithm == "brute" else 0.99)


def test_a_walk_that_misses_the_row_itself():
    x, poor = gaussian(500, 60), {"M": 2, "ef_construction": 2, "ef": 1}
    graph = ours.KNeighborsTransformer(n_neighbors=2, algorithm="hnsw", hnsw_params=poor).fit_transform(x)
    ids = graph.indices.reshape(500, 3)
    np.testing.assert_array_equal(ids[:, 0], range(500))
    np.testing.assert_allclose(graph.data.reshape(500, 3), np.linalg.norm(x[ids] - x[:, None], axis=2), 1e-5)


def test_copies_are_neighbours_but_a_row_is_not_its_own():
    search = ours.NearestNeighbors(n_neighbors=3).fit(np.repeat(X[:4], 6, axis=0))
    distances, ids = search.kneighbors()
    rows = np.arange(24)[:, None]
    assert not distances.any() and (ids != rows).all() and (ids // 6 == rows // 6).all()
    assert {len(found) for found in search.radius_neighbors(radius=0)[1]} == {5}


def test_cosine_keeps_self_and_copies_at_any_radius_and_for_a_zero_row():
    x = np.vstack([X[:30], X[:30], np.zeros((1, 7))])
    within = ours.RadiusNeighborsTransformer(radius=0, metric="cosine").fit_transform(x)
    assert within.nnz == 121 and not within.data.any()
    nearest = ours.KNeighborsTransformer(n_neighbors=2, metric="cosine").fit_transform(x)
    np.testing.assert_array_equal(nearest.indices[::3], range(61))
    assert not nearest.data[::3].any()


def test_a_fitted_estimator_can_stand_for_its_rows():
    for first, second in ((ours, neighbors), (neighbors, ours)):
        refitted = second.NearestNeighbors().fit(first.NearestNeighbors().fit(X))
        np.testing.assert_array_equal(refitted.kneighbors(X, 1)[1][:, 0], range(300))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("manhattan", {}),
        ("minkowski", {"p": 3, "w": np.arange(1.0, 8)}),
        ("seuclidean", {"V": np.arange(1.0, 8)}),
        ("mahalanobis", {"V": np.eye(7) + 1}),
        ("dice", {}),
    ],
)
def test_a_metric_object_or_a_tree_gives_its_metric(name, options):
    x, metric = np.maximum(X, 0) + np.eye(1, 7), DistanceMetric.get_metric(name, **options)
    expected = np.sort(metric.pairwise(x[:9], x))[:, :5]
    tree = (neighbors.KDTree if name == "manhattan" else neighbors.BallTree)(x, metric=name, **options)
    for fitted in (ours.NearestNeighbors(metric=metric).fit(x), ours.NearestNeighbors().fit(tree)):
        np.testing.assert_allclose(pickle.loads(pickle.dumps(fitted)).kneighbors(x[:9])[0], expected, 1e-5)


def test_dice_is_boolean_and_large_offsets_are_kept():
    x = np.maximum(X, 0)[np.any(X > 0, axis=1)]
    expected = neighbors.NearestNeighbors(metric="dice").fit(x > 0).kneighbors()[0]
    np.testing.assert_allclose(ours.NearestNeighbors(metric="dice").fit(x).kneighbors()[0], expected, 1e-6)
    shifted, plain = (ours.NearestNeighbors().fit(X + by).kneighbors(QUERIES + by)[1] for by in (1e9, 0))
    np.testing.assert_array_equal(shifted, plain)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("algorithm", ["brute", "hnsw"])
def test_tsne_and_isomap_pipelines(algorithm):
    digits = load_digits().data[:300]
    graph = ours.KNeighborsTransformer(n_neighbors=31, algorithm=algorithm, hnsw_params=QUICK)
    tsne = TSNE(metric="precomputed", init="random", perplexity=10, max_iter=400, random_state=0)
    assert trustworthiness(digits, make_pipeline(graph, tsne).fit_transform(digits)) > 0.97
    pipeline = make_pipeline(graph, Isomap(n_neighbors=30, metric="precomputed", eigen_solver="dense"))
    direct = Isomap(n_neighbors=30, eigen_solver="dense")
    np.testing.assert_allclose(pipeline.fit_transform(X), direct.fit_transform(X), atol=0.01)
    np.testing.assert_allclose(pipeline.transform(QUERIES), direct.transform(QUERIES), atol=0.01)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("metric", "eps"), [("euclidean", 0.6), ("cosine", 0.001)])
def test_dbscan_pipeline(metric, eps):
    x = make_blobs(400, 3, random_state=0, cluster_std=0.5)[0]
    pipeline = make_pipeline(
        ours.RadiusNeighborsTransformer(radius=eps, metric=metric), DBSCAN(eps, metric="precomputed")
    )
    expected = DBSCAN(eps, metric=metric).fit_predict(x)
    assert expected.max() >= 2
    np.testing.assert_array_equal(pipeline.fit_predict(x), expected)


@pytest.mark.parametrize("eps", [0.1, 0.3, 0.7])
def test_dbscan_joins_rows_that_are_exactly_eps_apart(eps):
    dbscan = DBSCAN(eps, min_samples=2, metric="precomputed")
    pipeline = make_pipeline(ours.RadiusNeighborsTransformer(radius=eps), dbscan)
    assert pipeline.fit_predict([[0, 0], [eps, 0]]).tolist() == [0, 0]


def test_bad_arguments():
    fitted = ours.NearestNeighbors().fit(X[:5])
    for call, error, message in [
        (lambda: ours.NearestNeighbors(algorithm="tree").fit(X), ValueError, "algorithm must be one of"),
        (lambda: ours.NearestNeighbors(metric="precomputed").fit(X), ValueError, "needs the rows themselves"),
        (lambda: ours.NearestNeighbors(metric=np.dot).fit(X), TypeError, "SciPy"),
        (lambda: ours.NearestNeighbors(metric="seuclidean").fit(X), ValueError, "needs metric_params"),
        (lambda: ours.KNeighborsTransformer(algorithm="hnsw", p=1).fit(X), ValueError, "euclidean or cosine"),
        (lambda: fitted.kneighbors(), ValueError, "n_neighbors < n_samples_fit"),
        (lambda: fitted.kneighbors(X, 0), ValueError, "n_neighbors"),
        (lambda: fitted.radius_neighbors(X, -1), ValueError, "radius"),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.parametrize("algorithm", ["brute", "hnsw"])
def test_wide_rows_keep_their_precision(algorithm):
    x = sites()
    got = ours.NearestNeighbors(algorithm=algorithm, hnsw_params=QUICK).fit(x)
    peer = neighbors.NearestNeighbors(algorithm="kd_tree").fit(x)
    np.testing.assert_allclose(got.kneighbors()[0], peer.kneighbors()[0], 1e-5)
    assert_same_graph(*(each.radius_neighbors_graph(x[::9], 1.0, "distance") for each in (got, peer)))


def test_wide_queries_and_large_integers_keep_their_precision():
    fitted = ours.NearestNeighbors(n_neighbors=1).fit(np.float32([[0], [1e9]]))
    assert fitted.kneighbors([[1e9 + 0.25]])[0] == 0.25
    times = 1_700_000_000_123_456_789 + np.array([[0], [3], [7]])
    for algorithm in ("brute", "hnsw"):
        fitted = ours.NearestNeighbors(n_neighbors=1, algorithm=algorithm).fit(times)
        assert fitted.kneighbors()[0].tolist() == [[3], [3], [4]]


def test_aliases_and_forms_of_input_are_those_of_knn():
    x = X.astype(ml_dtypes.bfloat16)
    for alias in ("ip", "COS", "cb", "L2"):
        expected = wk.knn(QUERIES, x, 5, alias).ids
        for given in (x, pd.Series(list(x.astype(np.float32)))):
            np.testing.assert_array_equal(
                ours.NearestNeighbors(metric=alias).fit(given).kneighbors(QUERIES)[1], expected
            )
    with pytest.raises(ValueError, match=r"X\[0, 0\] is masked"):
        ours.NearestNeighbors().fit(np.ma.masked_equal(X, X[0, 0]))


# scikit-learn's own KMeans fails these too: its seeds depend on the order of the rows.
@parametrize_with_checks(
    [ours.KMeans(n_clusters=2)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{form}_data": "random seeds" for form in ("dense", "sparse")
    },
)
def test_estimator_checks_of_kmeans(estimator, check):
    check(estimator)


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_matrix])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_kmeans_equals_scikit_learns(dtype, form):
    x, queries = (form(np.where(np.abs(each) > 0.5, each, 0).astype(dtype)) for each in (X, QUERIES))
    weights, start = np.arange(len(X)) % 3, X[:9].astype(dtype)
    got, peer = (kind(9, init=start).fit(x, sample_weight=weights) for kind in (ours.KMeans, KMeans))
    assert got.n_iter_ == peer.n_iter_ and got.inertia_ == pytest.approx(peer.inertia_)
    np.testing.assert_array_equal(got.labels_, peer.labels_, strict=True)
    np.testing.assert_allclose(got.cluster_centers_, peer.cluster_centers_, atol=1e-6, strict=True)
    np.testing.assert_array_equal(got.predict(queries[:2]), peer.predict(queries[:2]), strict=True)
    np.testing.assert_allclose(got.transform(queries), peer.transform(queries), rtol=1e-5, strict=True)
    assert got.score(queries) == pytest.approx(peer.score(queries))
    assert list(got.get_feature_names_out()) == list(peer.get_feature_names_out())


@pytest.mark.slow
def test_kmeans_transforms_by_a_centre_of_any_length():
    x = sparse.random_array((300, 400_000), density=0.004, format="csr", dtype=np.float32, rng=0)
    got = ours.KMeans(2, init=np.zeros((2, x.shape[1])), max_iter=1).fit(x)
    assert np.count_nonzero(got.cluster_centers_[0]) > 2**18
    expected = np.linalg.norm(x[:9].toarray()[:, None] - got.cluster_centers_.astype(float), axis=2)
    np.testing.assert_allclose(got.transform(x[:9]), expected, rtol=1e-5)


def test_kmeans_takes_a_callable_start_and_warns_as_scikit_learn_does():
    starts = iter([X[:3] + 100, X[:3]])
    fitted = ours.KMeans(3, init=lambda *_, random_state: next(starts), n_init=2, max_iter=1).fit(X)
    assert fitted.inertia_ == pytest.approx(KMeans(3, init=X[:3], max_iter=1).fit(X).inertia_)
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
        ours.KMeans(3).fit(np.tile(X[:2], (5, 1)))


@parametrize_with_checks([ours.NMF(max_iter=500)])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.slow
def test_estimator_checks_of_nmf(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "options",
    [
        {"init": "random", "alpha_W": 0.01, "l1_ratio": 0.5},
        {"init": "random", "solver": "mu", "beta_loss": "kullback-leibler", "alpha_H": 0.01},
        {"init": "random", "shuffle": True},
        {},
    ],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_nmf_equals_scikit_learns(options):
    x, new = (sparse.csr_matrix(np.maximum(each, 0)) for each in (X, QUERIES))
    got, peer = (kind(3, random_state=0, max_iter=30, tol=1e-2, **options) for kind in (ours.NMF, NMF))
    np.testing.assert_allclose(got.fit_transform(x), peer.fit_transform(x), atol=1e-3, strict=True)
    np.testing.assert_allclose(got.components_, peer.components_, atol=1e-3, strict=True)
    np.testing.assert_allclose(got.transform(new), peer.transform(new), atol=1e-3)
    assert (got.n_iter_, got.n_components_) == (peer.n_iter_, 3)
    assert got.reconstruction_err_ == pytest.approx(peer.reconstruction_err_, rel=1e-4)


@pytest.mark.parametrize("peak", [1, 255, 30_000])
def test_nmf_fits_as_well_at_any_scale(peak):
    rng = np.random.default_rng(0)
    v = rng.random((100, 4)) ** 3 @ rng.random((4, 50)) ** 3
    v, model = v / v.max() * peak, ours.NMF(4, random_state=0)
    assert np.linalg.norm(model.fit_transform(v) @ model.components_ - v) < 0.00035 * np.linalg.norm(v)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_nmf_leaves_spare_components_zero():
    z = np.random.default_rng(0).random((40, 12))
    z[:, 4:] = 0
    model = ours.NMF(8, init="nndsvd", random_state=0)
    w = model.fit_transform(z)
    assert 0.3 < w.max() < 1 and not w[:, 4:].any() and not model.components_[4:].any()
    with pytest.warns(UserWarning, match="keeps the zeros") as caught:
        ours.NMF(2, init="nndsvd", solver="mu", tol=0, max_iter=1).fit(z)
    assert len(caught) == 1


def test_nmf_takes_the_other_starts_and_names_what_it_cannot_do():
    x = np.abs(X)
    fitted = ours.NMF(3, init="nndsvdar", solver="mu", tol=0, max_iter=20, random_state=0)
    w = fitted.fit_transform(x)
    assert w.all() and fitted.components_.all()
    further = ours.NMF(init="custom", tol=0, max_iter=5).fit(x, W=w, H=fitted.components_)
    assert further.n_components_ == 3 and further.reconstruction_err_ < fitted.reconstruction_err_
    with pytest.raises(ValueError, match=r"beta_loss must be .* got 'itakura-saito'"):
        ours.NMF(solver="mu", beta_loss="itakura-saito").fit(x)


@pytest.mark.parametrize("metric", ["cosine", "manhattan"])
def test_sparse_rows_give_scikit_learns_graphs(metric):
    x, queries = (sparse.csr_matrix(np.maximum(each, -0.5) + 0.5) for each in (X, QUERIES))
    got, peer = (module.NearestNeighbors(metric=metric, radius=0.1).fit(x) for module in (ours, neighbors))
    for rows in (None, queries, queries.toarray(), x.copy()):
        assert_same_graph(*(each.kneighbors_graph(rows, mode="distance") for each in (got, peer)))
        assert_same_graph(*(each.radius_neighbors_graph(rows) for each in (got, peer)))


def test_a_metric_of_ones_own():
    own, named = (ours.NearestNeighbors(metric=each).fit(X) for each in (wk.Metric("abs(a - b)"), "l1"))
    np.testing.assert_allclose(own.kneighbors(), named.kneighbors(), rtol=1e-5)
