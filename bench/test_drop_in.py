"""What changing one import gains: every metric beside SciPy, and a neighbour graph beside scikit-learn."""

from functools import partial

import numpy as np
import pytest
from scipy.spatial import distance
from sklearn import neighbors

import wgpukernels as wk
from bench.fashion_mnist import images
from bench.timing import timed, timed_apart
from wgpukernels.integrations.sklearn import KNeighborsTransformer

OURS = "wgpukernels"
ROWS, DIM = 8192, 256
BOOLEAN = ("dice", "hamming", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
# SciPy's time is linear in the rows of XA, so it is taken on this many and scaled up.
SLICES = {"mahalanobis": 2, "jensenshannon": 16, "minkowski": 16}
USUAL_SLICE = 128
GRAPH_SLICE = 20_000


@pytest.mark.parametrize(
    ("metric", "dtype"),
    [(name, "bool" if name in BOOLEAN else "float64") for name in sorted(distance._METRICS)]
    + [("hamming", "float64"), ("dice", "float64")],
)
def test_every_metric(measure, report, metric, dtype):
    """SciPy is handed V and VI, so that scaling its time does not multiply that work. Ours computes them."""
    both = np.random.default_rng(0).random((2 * ROWS, DIM))
    a, b = np.split(both > 0.5 if dtype == "bool" else both, 2)
    options, rows = {"p": 3} if metric == "minkowski" else {}, SLICES.get(metric, USUAL_SLICE)
    scales = {
        "seuclidean": {"V": both.var(axis=0, ddof=1)},
        "mahalanobis": {"VI": np.linalg.inv(np.cov(both.T))},
    }.get(metric, {})
    runs = [timed(partial(distance.cdist, a[:rows], b, metric, **options, **scales)) for _ in range(2)]
    work = f"{metric}, {dtype}, {ROWS} x {ROWS} x {DIM}, NumPy to NumPy"
    report(work, "SciPy", min(seconds for _, seconds in runs) * ROWS / rows, "100x")

    def check(result):
        np.testing.assert_allclose(result[:rows], runs[0][0], 2e-5, 1e-5)

    measure(work, OURS, partial(wk.cdist, a, b, metric, **options), check)


def test_neighbour_graph(measure, report):
    x, work = images("train").astype(np.float32), "KNeighborsTransformer, k=30, Fashion-MNIST"
    peer = neighbors.KNeighborsTransformer(n_neighbors=30).fit(x)
    expected, seconds = timed_apart(partial(peer.transform, x[:GRAPH_SLICE]))
    report(work, "scikit-learn", seconds * len(x) / GRAPH_SLICE, "15x")

    def check(graph):
        np.testing.assert_allclose(graph.data[: expected.nnz], expected.data, 1e-5)

    measure(work, OURS, partial(KNeighborsTransformer(n_neighbors=30).fit_transform, x), check)
