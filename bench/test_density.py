"""DBSCAN and HDBSCAN from NumPy to NumPy, beside scikit-learn and fast_hdbscan on all the cores."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from sklearn import cluster
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import wgpukernels as wk
from bench.embeddings import MINILM, embeddings
from bench.memory import device_peak
from bench.timing import steady, timed

OURS = "wgpukernels"
ROWS = 10**6


def blobs(rows, dim):
    """Blobs of 2,500 rows, of which some overlap. More rows take more room, so their density stays."""
    side = 100 * (rows / ROWS) ** (1 / dim)
    return make_blobs(rows, dim, centers=rows // 2500, center_box=(0, side), random_state=0)[0]


# About 20 rows of `blobs(rows, 3)` are within this distance of each.
EPS = 0.44


def test_dbscan(measure, report):
    x, work = blobs(ROWS, 3), "DBSCAN, 1M x 3"
    expected, seconds = timed(lambda: cluster.DBSCAN(EPS, min_samples=10, n_jobs=-1).fit_predict(x))
    report(work, "scikit-learn", seconds, "25x")

    def check(fit):
        assert np.mean(fit.labels == expected) > 0.9999

    measure(work, OURS, partial(wk.dbscan, x, EPS, 10), check)


def test_hdbscan(measure, report):
    import fast_hdbscan

    x, work = blobs(ROWS, 5), "HDBSCAN, 1M x 5"
    # Its `min_samples` leaves the row itself out.
    peer = fast_hdbscan.HDBSCAN(min_cluster_size=15, min_samples=14)
    peer.fit(x[:20_000])  # which compiles it
    expected, seconds = timed(lambda: peer.fit_predict(x))
    report(work, "fast_hdbscan", seconds, "8x")

    def check(fit):
        assert adjusted_rand_score(fit.labels, expected) > 0.99

    measure(work, OURS, partial(wk.hdbscan, x, 15), check)


def test_hdbscan_of_embeddings(measure, report):
    x, work = np.array(embeddings(MINILM, ROWS, 0)[0][:200_000]), "HDBSCAN, 200,000 embeddings"
    report(work, "our exact knn_graph", steady(partial(wk.knn_graph, x, 15, "cosine"), repeats=3), "0.25x")
    few = x[:8000]
    expected, fit = (
        cluster.HDBSCAN(5, metric="cosine", copy=True).fit(few),
        wk.hdbscan(few, 5, metric="cosine"),
    )
    np.testing.assert_allclose(fit.linkage[:, 2], expected._single_linkage_tree_["value"], atol=1e-5)
    assert adjusted_rand_score(fit.labels, expected.labels_) > 0.95

    def check(fit):
        assert fit.labels.max() > 0

    measure(work, OURS, partial(wk.hdbscan, x, 15, metric="cosine"), check)


@pytest.mark.parametrize(
    "call", [partial(wk.dbscan, eps=EPS, min_samples=10), partial(wk.hdbscan, min_cluster_size=15)]
)
def test_growth(call):
    figures = []
    for rows in (ROWS, 10 * ROWS):
        run = partial(call, blobs(rows, 3))
        seconds = steady(run, repeats=3)
        tracemalloc.start()
        figures.append([seconds, device_peak(run) / 2**20, tracemalloc.get_traced_memory()[1] / 2**20])
        tracemalloc.stop()
    for name, small, large in zip(("seconds", "device MiB", "host MiB"), *figures, strict=True):
        print(
            f"\n| {call.func.__name__} | {name} | {small:.3f} | {large:.3f} | {large / small:.1f}x |", end=""
        )
    assert (np.divide(figures[1], figures[0])[1:] <= 11).all()
