"""Distances between places, against scikit-learn, and against long double where that loses digits."""

import numpy as np
import pytest
from sklearn import neighbors
from sklearn.metrics.pairwise import haversine_distances

import wgpukernels as wk
from tests.support import assert_same_hits
from wgpukernels.integrations.sklearn import NearestNeighbors

RNG = np.random.default_rng(0)
CENTIMETRE = 0.01 / 6_371_000


def places(count):
    return np.column_stack([np.arcsin(RNG.uniform(-1, 1, count)), RNG.uniform(-np.pi, np.pi, count)])


def towns(count):
    """Some lie on a pole and on the date line."""
    centres = np.vstack([places(6), [[np.pi / 2 - 1e-4, 0], [0.3, np.pi]]])[np.arange(count) % 8]
    return centres + RNG.uniform(-1e-4, 1e-4, (count, 2)) * 10.0 ** -(np.arange(count)[:, None] % 3)


def vincenty(a, b):
    """This formula loses nothing at the antipodes."""
    (first, start), (second, end) = a.astype(np.longdouble).T[:, :, None], b.astype(np.longdouble).T
    north = np.sin(second - first) + 2 * np.sin(first) * np.cos(second) * np.sin((end - start) / 2) ** 2
    along = np.sin(first) * np.sin(second) + np.cos(first) * np.cos(second) * np.cos(end - start)
    return np.arctan2(np.hypot(np.cos(second) * np.sin(end - start), north), along).astype(np.float64)


@pytest.mark.parametrize("convert", [np.asarray, np.float32, wk.to_device])
def test_it_is_scikit_learns(convert):
    x = convert(places(150))
    expected = haversine_distances(np.asarray(x, np.float64))
    found = wk.cdist(x, x, "haversine")
    assert isinstance(found, type(x))
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    np.testing.assert_allclose(wk.pdist(x, "HAVERSINE"), expected[np.triu_indices(150, 1)], rtol=1e-6)


def test_it_is_accurate_from_a_centimetre_to_the_antipodes(profile):
    x = np.vstack([places(90) * [0.9, 1], [[np.pi / 2, 0], [0, np.pi], [0, 0]]])
    steps = RNG.choice([-1, 1], x.shape) * CENTIMETRE * 10.0 ** (np.arange(len(x))[:, None] % 8)
    near = x + steps * np.where(x[:, :1] == np.pi / 2, [0, 1], 1)
    y = np.vstack([near, near * [-1, 1] + [0, np.pi], x * [-1, 1] - [0, np.pi]])
    expected = vincenty(x, y)
    np.testing.assert_allclose(wk.cdist(x, y, "haversine"), expected, rtol=1e-6, atol=1e-15)
    np.testing.assert_allclose(wk.knn(x, y, len(y), "haversine")[0], np.sort(expected), rtol=1e-6, atol=1e-15)
    assert wk.cdist(x, y, "haversine").max() == np.float32(np.pi)


def test_searches_are_pruned_and_equal_a_ball_trees(trees, tune, launches):
    x = towns(4000)
    q = np.vstack([x[:200], places(30), x[:8] * [-1, 1] + [0, np.pi]])

    def search():
        return *wk.knn(q, x, 6, "haversine"), *wk.radius_search(q, x, 3e-7, "haversine")

    scanned = search()
    trees()
    launches.clear()
    assert_same_hits(search(), scanned)
    assert not launches["prefilter"] + launches["stream_pairs"]
    tree = neighbors.BallTree(x, metric="haversine")
    np.testing.assert_array_equal(scanned[1][:200], tree.query(q[:200], 6)[1])
    np.testing.assert_allclose(scanned[0], np.sort(vincenty(q, x))[:, :6], rtol=1e-6)
    np.testing.assert_array_equal(np.diff(scanned[2]), tree.query_radius(q, 3e-7, count_only=True))


def test_the_estimators_take_it():
    x = places(300)
    ours, theirs = (
        kind(metric="haversine").fit(x) for kind in (NearestNeighbors, neighbors.NearestNeighbors)
    )
    np.testing.assert_allclose(ours.kneighbors(), theirs.kneighbors(), rtol=1e-6)
    with pytest.raises(ValueError, match="row 300 of X has the latitude 48"):
        ours.fit(np.vstack([x, [48, 2]]))


def test_bad_places_are_named():
    x, degrees = places(5), [[0.5, 1], [48.85, 2.35]]
    with pytest.raises(ValueError, match=r"row 1 of XB has the latitude 48\.85.*degrees with np\.radians"):
        wk.cdist(x, degrees, "haversine")
    with pytest.raises(ValueError, match="row 0 of queries has the latitude -91"):
        wk.radius_search([-91, 0], x, 1, "haversine")
    singapore = [[1.29, 103.85], [1.35, 103.99]]
    for call in (
        lambda: wk.cdist(singapore[:1], singapore[1:], "haversine"),
        lambda: wk.pdist(singapore, "haversine"),
        lambda: wk.knn(x, singapore, 1, "haversine"),
        lambda: wk.radius_search(singapore[0], x, 1, "haversine"),
    ):
        with pytest.raises(ValueError, match=r"row 0 of \w+ has the longitude 103\.85.*with np\.radians"):
            call()
    with pytest.raises(ValueError, match=r"2 columns.*X has shape \(5, 3\)"):
        wk.pdist(np.zeros((5, 3)), "haversine")
    with pytest.raises(TypeError, match="takes no argument 'w'"):
        wk.pdist(x, "haversine", w=[1, 1])
    x[3, 1] = np.nan
    with pytest.raises(ValueError, match="row 3 of vectors holds NaN or inf"):
        wk.knn(x[0], x, 1, "haversine")
    assert np.isnan(wk.cdist(x[:1], x, "haversine")).tolist() == [[False, False, False, True, False]]


def test_the_poles_of_float32_and_a_whole_turn_of_longitude_are_taken():
    found = wk.pdist(np.array([[np.pi / 2, 0], [-np.pi / 2, 2 * np.pi]], np.float32), "haversine")
    np.testing.assert_allclose(found, np.pi, rtol=1e-6)
    assert wk.cdist([[0.5, 1]], [[0.5, 1 - 2 * np.pi]], "haversine") < 1e-15
    assert wk.knn([0, 0], np.empty((0, 2)), 1, "haversine").ids == -1
