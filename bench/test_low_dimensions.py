"""Pruned searches of short rows beside SciPy's and scikit-learn's trees, whose building is included."""

from functools import partial

import numpy as np
import pytest
from scipy.spatial import cKDTree
from sklearn.neighbors import BallTree

import wgpukernels as wk
from bench.timing import steady, timed

OURS = "wgpukernels"
ROWS, K = 10**6, 15


def uniform(rows, dim):
    return np.random.default_rng(0).random((rows, dim))


def clustered(rows, dim, largest=0.03):
    """Clusters whose sizes follow Zipf's law, and whose spreads differ a hundredfold."""
    rng = np.random.default_rng(0)
    centres, spreads = rng.random((2000, dim)), largest * 10 ** rng.uniform(-2, 0, (2000, 1))
    labels = (2001 ** rng.random(rows)).astype(int) - 1
    return centres[labels] + spreads[labels] * rng.standard_normal((rows, dim))


POINTS = {
    "uniform, d=3": lambda: uniform(ROWS, 3),
    "uniform, d=3, float32": lambda: uniform(ROWS, 3).astype(np.float32),
    "clustered, d=3": lambda: clustered(ROWS, 3),
    "each 100 times, d=3": lambda: np.tile(uniform(ROWS // 100, 3), (100, 1)),
    "on a line, d=3": lambda: uniform(ROWS, 1) * [1, 2, 3],
    "uniform, d=6": lambda: uniform(ROWS, 6),
    "uniform, d=8": lambda: uniform(ROWS, 8),
}


@pytest.mark.parametrize("name", POINTS)
def test_nearest(measure, report, name):
    x, work = POINTS[name](), f"{K} nearest of 1M among themselves, {name}"
    (expected, _), seconds = timed(lambda: cKDTree(x).query(x, K, workers=-1), 3 if x.shape[1] == 3 else 1)
    report(work, "cKDTree", seconds, "8x" if name.startswith("uniform, d=3") else "")
    measure(
        work,
        OURS,
        partial(wk.knn, x, x, K),
        lambda found: np.testing.assert_allclose(found[0], expected, 1e-5),
    )


def test_radius(measure, report):
    x, radius = uniform(ROWS, 3), (30 / ROWS * 3 / (4 * np.pi)) ** (1 / 3)
    work = "radius search of 1M among themselves, d=3, 30 hits each"
    lists, seconds = timed(lambda: cKDTree(x).query_ball_point(x, radius, workers=-1))
    report(work, "cKDTree.query_ball_point", seconds, "8x")
    hits = sum(map(len, lists))
    del lists
    pairs, seconds = timed(lambda: cKDTree(x).query_pairs(radius, output_type="ndarray"))
    report(work, "cKDTree.query_pairs", seconds)
    assert 2 * len(pairs) + ROWS == hits

    def check(found):
        assert len(found[2]) == pytest.approx(hits, rel=1e-6)

    measure(work, OURS, partial(wk.radius_search, x, x, radius), check)


def test_haversine(measure, report):
    x, work = (clustered(ROWS, 2, 0.003) - 0.5) * [2.4, 6], "10 nearest of 1M clustered places, haversine"
    (expected, _), seconds = timed(lambda: BallTree(x, metric="haversine").query(x, 10))
    report(work, "BallTree", seconds, "30x")
    search = partial(wk.knn, x, x, 10, "haversine")
    measure(work, OURS, search, lambda found: np.testing.assert_allclose(found[0], expected, 1e-5, 1e-15))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_growth(dtype):
    x = uniform(10 * ROWS, 3).astype(dtype)
    small, large = (steady(partial(wk.knn, rows, rows, K), repeats=3) for rows in (x[:ROWS], x))
    print(f"\n| {dtype.__name__} | 1M: {small:.3f} s | 10M: {large:.3f} s | {large / small:.1f}x |")
    np.testing.assert_array_equal(wk.knn(x, x, 1).distances, 0)
