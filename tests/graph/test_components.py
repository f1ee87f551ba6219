"""`connected_components`, against SciPy's."""

import numpy as np
import pytest
from scipy.sparse import coo_array, csgraph

import wgpukernels as wk

N = 40_000  # three pages of the smallest device
RNG = np.random.default_rng(0)
SHUFFLED, NODES = RNG.permutation(N), np.arange(N)
GRAPHS = {
    "random": RNG.integers(0, N, (2, N // 2)),
    "a path": (NODES[:-1], NODES[1:]),
    "a path backwards": (NODES[:0:-1], NODES[-2::-1]),
    "a shuffled path": (SHUFFLED[:-1], SHUFFLED[1:]),
    "a star around the last row": (NODES, np.full(N, N - 1)),
    "loops": (NODES, NODES),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_it_equals_scipys(profile, name):
    i, j = GRAPHS[name]
    expected = csgraph.connected_components(coo_array((np.ones(len(i)), (i, j)), (N, N)), directed=False)[1]
    np.testing.assert_array_equal(wk.connected_components(N, i, j), expected.astype(np.int64), strict=True)


def test_resident_pairs_give_resident_labels():
    pairs = wk.pairs_within(wk.to_device([[9], [0], [1], [2], [9]]), 1)
    labels = wk.connected_components(5, pairs.i, pairs.j)
    assert isinstance(labels, wk.DeviceArray) and np.asarray(labels).tolist() == [0, 1, 1, 1, 0]


@pytest.mark.parametrize("n", [0, 1, 3])
def test_no_pairs(n):
    assert wk.connected_components(n, [], []).tolist() == list(range(n))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((3, [0, 3], [1, 1]), ValueError, r"i\[1\] is 3, and must be below n"),
        ((3, [0], [-1]), ValueError, r"j\[0\] is -1"),
        ((3, [0, 1], [1]), ValueError, "same length"),
        ((3, [0.5], [1]), TypeError, "i must hold integers"),
        ((3, [[0]], [[1]]), ValueError, "i must be 1-D"),
        ((10**12, [], []), ValueError, "n must be at most"),
    ],
)
def test_mistakes_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        wk.connected_components(*arguments)
