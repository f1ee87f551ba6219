"""`hdbscan` against scikit-learn, and its hierarchy against SciPy's."""

from itertools import product

import numpy as np
import pytest
from scipy import sparse
from scipy.cluster import hierarchy
from sklearn.cluster import HDBSCAN
from sklearn.cluster._hdbscan._linkage import MST_edge_dtype, make_single_linkage
from sklearn.cluster._hdbscan._tree import HIERARCHY_dtype, tree_to_labels
from sklearn.metrics import adjusted_rand_score

import wgpukernels as wk
from tests.support import blobs, gaussian
from wgpukernels.clustering import linkage


def by_first_rows(labels):
    order = {label: number for number, label in enumerate(dict.fromkeys(labels[labels >= 0].tolist()))}
    return np.array([order.get(label, -1) for label in labels.tolist()])


def assert_as_sklearn(fit, labels, probabilities):
    assert fit.labels.dtype == np.int64 and fit.probabilities.dtype == np.float32
    np.testing.assert_array_equal(fit.labels, by_first_rows(labels))
    np.testing.assert_allclose(fit.probabilities, probabilities, 1e-4)


@pytest.mark.parametrize("shape", ["random", "path", "star", "balanced"])
@pytest.mark.parametrize("order", ["shuffled", "rising", "falling"])
def test_the_hierarchy_of_any_tree_is_that_of_merging_edge_by_edge(shape, order):
    rng = np.random.default_rng(0)
    for count in (2, 3, 4, 9, 64, 1000):
        j = np.arange(1, count)
        i = {"random": rng.integers(j), "path": j - 1, "star": 0 * j, "balanced": j & (j - 1)}[shape]
        turns = {"shuffled": rng.permutation(count - 1), "rising": j - 1, "falling": j[::-1] - 1}[order]
        edges = np.array(list(zip(i[turns], j[turns], j, strict=True)), MST_edge_dtype)
        expected = np.array(make_single_linkage(edges).tolist())
        expected[:, :2].sort()
        np.testing.assert_array_equal(linkage.single_linkage(i[turns], j[turns], j).linkage(), expected)


def test_with_no_core_distances_the_linkage_is_scipys():
    x = blobs(500, 3, 5)
    np.testing.assert_allclose(wk.hdbscan(x, min_samples=1).linkage, hierarchy.linkage(x, "single"), 1e-5)


@pytest.mark.parametrize("data", ["blobs", "noise", "copies"])
def test_selection_follows_sklearns_rules(monkeypatch, data):
    """Both select from our hierarchy, since scikit-learn orders equal edges arbitrarily."""
    monkeypatch.setattr(linkage, "_BLOCK", 50)
    x = {"blobs": blobs(400, 3, 9), "noise": gaussian(400, 3), "copies": (blobs(400, 3, 4) * 0.7).round()}[
        data
    ]
    choices = product((3, 20, 250, 500), ("eom", "leaf"), (False, True), (None, 60))
    for size, selection, single, most in choices:
        fit = wk.hdbscan(x, size, 4, selection=selection, allow_single_cluster=single, max_cluster_size=most)
        tree = np.array(list(map(tuple, fit.linkage)), HIERARCHY_dtype)
        assert_as_sklearn(fit, *tree_to_labels(tree, size, selection, single, 0, most))


@pytest.mark.parametrize("selection", ["eom", "leaf"])
def test_epsilon_merges_the_clusters_that_are_linked_below_it(selection):
    """scikit-learn 1.9 fails here under NumPy 2.4, so the oracle is SciPy's cut of the hierarchy."""
    x = blobs(600, 3, 14)
    plain = wk.hdbscan(x, 5, selection=selection)
    members = plain.labels >= 0
    for epsilon in (0.6, 1.2, 3):
        cut = hierarchy.fcluster(plain.linkage, epsilon, "distance")
        pieces = [cut[plain.labels == label] for label in range(plain.labels.max() + 1)]
        # A cluster that is not whole at that height was born above it, and stays as it is.
        expected = np.array([each[0] if np.ptp(each) == 0 else -1 - n for n, each in enumerate(pieces)])
        merged = wk.hdbscan(x, 5, selection=selection, epsilon=epsilon).labels[members]
        assert (merged >= 0).all() and adjusted_rand_score(merged, expected[plain.labels[members]]) == 1
    assert merged.max() < plain.labels.max()
    assert wk.hdbscan(x, 5, selection=selection, epsilon=99).labels.max() == 1
    assert not wk.hdbscan(x, 5, selection=selection, epsilon=99, allow_single_cluster=True).labels.any()


@pytest.mark.parametrize(
    ("metric", "form"), [("euclidean", np.asarray), ("cosine", sparse.csr_array), ("cityblock", wk.to_device)]
)
def test_whole_fits_are_sklearns(profile, metric, form):
    x = blobs(700, 8, 12)
    # With no core distances there are no ties.
    fit = wk.hdbscan(form(x), 10, 1, metric)
    assert isinstance(fit.labels, wk.DeviceArray) == (form is wk.to_device)
    expected = HDBSCAN(10, 1, metric=metric, copy=True).fit(x)
    np.testing.assert_array_equal(fit.labels, by_first_rows(expected.labels_))
    np.testing.assert_allclose(fit.probabilities, expected.probabilities_, atol=1e-3)
    fit, expected = wk.hdbscan(form(x), 15, metric=metric), HDBSCAN(15, metric=metric, copy=True).fit(x)
    assert hierarchy.is_valid_linkage(fit.linkage) and hierarchy.is_monotonic(fit.linkage)
    np.testing.assert_allclose(fit.linkage[:, 2], expected._single_linkage_tree_["value"], 1e-5, 1e-6)
    assert adjusted_rand_score(np.asarray(fit.labels), expected.labels_) > 0.98


@pytest.mark.parametrize("alpha", [0.6, 1.5])
def test_alpha(alpha):
    x = blobs(400, 3, 5)
    expected = HDBSCAN(8, alpha=alpha, copy=True).fit(x)._single_linkage_tree_["value"]
    np.testing.assert_allclose(wk.hdbscan(x, 8, alpha=alpha).linkage[:, 2], expected, 1e-5)


def test_equal_rows_and_infinite_distances():
    assert (wk.hdbscan(np.ones((40, 2))).labels == -1).all()
    fit = wk.hdbscan(np.ones((40, 2)), allow_single_cluster=True)
    assert not fit.labels.any() and (fit.probabilities == 1).all()
    fit = wk.hdbscan(np.float32([[3e38], [-3e38]] * 6), metric="cityblock")
    assert fit.labels.tolist() == [0, 1] * 6 and fit.linkage[-1, 2] == np.inf


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_cluster_size": 1}, "min_cluster_size must be at least 2"),
        ({"min_cluster_size": 10}, "at least 10 rows, got 9"),
        ({"selection": "best"}, "selection must be one of eom, leaf"),
        ({"epsilon": -1}, "epsilon must be finite"),
        ({"alpha": 0}, "alpha must be from"),
        ({"max_cluster_size": 0}, "max_cluster_size must be at least 1"),
        ({"metric": "dot", "min_samples": 1}, "distances of at least 0, and metric 'dot'"),
        ({"x": [[0]], "min_samples": 1}, "at least 2 rows"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        wk.hdbscan(**{"x": gaussian(9, 3)} | options)
