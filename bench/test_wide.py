"""What float64 input costs, NumPy to NumPy, beside the same call on float32.

Ordinary rows lie around the origin. Far rows lie in three clusters that float32 cannot resolve, so they
need exact differences.
"""

from functools import cache, partial

import numpy as np
import pytest
from scipy.spatial import distance

import wgpukernels as wk
from bench.vectors import manifold

OURS, PEER = "wgpukernels", "the same in float32"
CHECKED = 4


@cache
def rows(count, dim, seed, kind):
    rng = np.random.default_rng(seed)
    near = rng.uniform(0, 30, (count, dim)) if dim <= 3 else manifold(count, dim, seed) * np.float64(1.1)
    sites = np.random.default_rng(2).uniform(1e6, 6e6, (3, dim))
    return near + sites[rng.integers(3, size=count)] if kind == "far" else near


def compare(measure, work, contender, kind, sizes, call, check):
    """The peer gets ordinary rows: far ones would be wrong in float32, and slow for their ties."""
    queries, count, dim = sizes
    given = [
        rows(n, dim, seed, kind if contender == OURS else "ordinary")
        for n, seed in ((queries, 1), (count, 0))
    ]
    operands = given if contender == OURS else [each.astype(np.float32) for each in given]
    expected = distance.cdist(operands[0][:CHECKED], operands[1])
    name = f"{work} {queries:,} x {count:,} x {dim}, {kind} float64, NumPy to NumPy"
    measure(name, contender, partial(call, *operands), partial(check, expected))


@pytest.mark.parametrize("contender", [OURS, PEER])
@pytest.mark.parametrize("kind", ["ordinary", "far"])
@pytest.mark.parametrize("sizes", [(8192, 8192, 2), (8192, 8192, 768)])
def test_cdist(measure, contender, kind, sizes):
    def check(expected, found):
        np.testing.assert_allclose(found[:CHECKED], expected, 2.3e-5)

    compare(measure, "cdist", contender, kind, sizes, wk.cdist, check)


@pytest.mark.parametrize("contender", [OURS, PEER])
@pytest.mark.parametrize("kind", ["ordinary", "far"])
@pytest.mark.parametrize("sizes", [(50_000, 200_000, 2), (10_000, 200_000, 128), (10, 200_000, 128)])
def test_knn(measure, contender, kind, sizes):
    def check(expected, found):
        np.testing.assert_allclose(found.distances[:CHECKED], np.sort(expected)[:, :10], 1e-5)

    compare(measure, "knn", contender, kind, sizes, partial(wk.knn, k=10), check)
