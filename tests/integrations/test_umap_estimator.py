"""The `UMAP` estimator. Its graph is checked against the paper's formulas in float64."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.support import gaussian
from wgpukernels.integrations.sklearn import UMAP

X, LABELS = load_digits(return_X_y=True)


@parametrize_with_checks([UMAP(n_epochs=9)])
def test_estimator_checks(estimator, check):
    check(estimator)


def fuzzy_union(weights, share=1):
    return share * (weights + weights.T - weights * weights.T) + (1 - share) * weights * weights.T


def directed_weights(distances, ids, connectivity=1):
    """Each list has the row itself."""
    weights = np.zeros((len(ids),) * 2)
    for row, (near, others) in enumerate(zip(distances, ids, strict=True)):
        distinct = np.r_[0, near[near > 0]]
        excess = np.maximum(near - np.interp(connectivity, np.arange(len(distinct)), distinct), 0)

        def surplus(scale, excess=excess[others != row], k=len(near)):  # noqa: B008
            return np.exp(-excess / scale).sum() - np.log2(k)

        least = 1e-3 * near.mean() + 1e-30
        weights[row, others] = np.exp(
            -excess / (least if surplus(least) > 0 else optimize.brentq(surplus, least, 1e9))
        )
    np.fill_diagonal(weights, 0)
    return weights


@pytest.mark.parametrize(("connectivity", "share"), [(1, 1), (1.5, 0.4), (0, 0)])
def test_the_graph_follows_the_paper(profile, connectivity, share):
    x = np.vstack([X[:500], X[:30], X[:1].repeat(6, axis=0)])
    distances, ids = NearestNeighbors(n_neighbors=15).fit(x).kneighbors(x)
    options = {
        "local_connectivity": connectivity,
        "set_op_mix_ratio": share,
        "precomputed_knn": (ids, distances),
    }
    graph = UMAP(n_epochs=0, init="random", **options).fit(x).graph_
    assert isinstance(graph, sparse.csr_matrix) and graph.has_canonical_format and not (graph != graph.T).nnz
    np.testing.assert_allclose(
        graph.toarray(), fuzzy_union(directed_weights(distances, ids, connectivity), share), atol=1e-4
    )


@pytest.mark.parametrize("target_weight", [0, 0.5, 1])
def test_classes_weaken_the_edges_between_them(tiny, target_weight):
    x, classes = gaussian(400, 3), np.arange(400) % 3 - 1
    plain, graph = (
        UMAP(n_epochs=0, target_weight=target_weight).fit(x, y).graph_.toarray() for y in (None, classes)
    )
    apart = np.exp(-2.5 / (1 - target_weight)) if target_weight < 1 else 0
    plain *= np.where(
        np.minimum.outer(classes, classes) < 0, np.exp(-1), np.where(classes[:, None] == classes, 1, apart)
    )
    np.testing.assert_allclose(graph, fuzzy_union(plain / plain.max(axis=1, keepdims=True)), atol=1e-5)


def test_class_labels_draw_classes_apart():
    x, y = gaussian(400, 5), np.array(["a", "b"] * 200)
    places = UMAP(n_epochs=100, random_state=0).fit_transform(x, y)
    assert KNeighborsClassifier().fit(places[:200], y[:200]).score(places[200:], y[200:]) > 0.95


@pytest.mark.parametrize(("metric", "form"), [("euclidean", np.asarray), ("cosine", sparse.csr_matrix)])
def test_a_new_rows_place_is_its_own(profile, metric, form):
    model = UMAP(n_components=5, metric=metric, n_epochs=60, random_state=0).fit(form(X[:600]), y=None)
    model, queries = pickle.loads(pickle.dumps(model)), X[600:]
    places = model.transform(form(queries))
    assert KNeighborsClassifier().fit(model.embedding_, LABELS[:600]).score(places, LABELS[600:]) > 0.9
    for rows in ([7], np.arange(200)[::-3]):
        np.testing.assert_array_equal(model.transform(form(queries[rows])), places[rows])
    np.testing.assert_array_equal(model.transform(form(X[:600])), model.embedding_)
    assert np.isfinite(model.transform(form(np.array([[1e38] * 64, [0] * 64])))).all()


def test_wide_rows_far_from_the_origin_do_not_depend_on_their_batch_either():
    x = np.random.default_rng(0).normal(100, 1, (1500, 64))
    model = UMAP(n_epochs=30, transform_seed=None).fit(x[:500])
    np.testing.assert_array_equal(model.transform(x[:499:-1])[::-1], model.transform(x[500:]))


def test_a_new_row_with_no_edge_goes_outside_the_map():
    model = UMAP(n_epochs=30, disconnection_distance=60).fit(X[:300])
    assert (model.transform(X[:2] + 1000) < model.embedding_.min(axis=0)).all()


def test_any_missing_label_is_unknown():
    names = np.array(["a", "b", -1, None, np.nan, pd.NA] * 10, object)
    got, expected = (UMAP(n_epochs=0).fit(X[:60], y).graph_ for y in (names, [0, 1, -1, -1, -1, -1] * 10))
    assert not (got != expected).nnz


def test_a_seed_repeats_a_map_and_no_seed_does_not():
    seeded, again, first, second = (
        UMAP(n_epochs=9, random_state=each).fit_transform(X[:99]) for each in (3, 3, None, None)
    )
    assert (seeded == again).all() and (first != second).any()


@pytest.mark.parametrize(
    "options",
    [
        {"densmap": True},
        {"output_metric": "haversine"},
        {"target_metric": "l2"},
        {"unique": True},
        {"a": 5},
        {"precomputed_knn": (np.ones((20, 15)), np.ones((20, 15), int))},
        {"metric": "precomputed"},
        {"negative_sample_rate": -1},
        {"precomputed_knn": (np.zeros(3),)},
    ],
    ids=str,
)
def test_what_it_lacks_is_refused_by_name(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        UMAP(**options).fit(X[:20])
