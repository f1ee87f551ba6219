"""`umap`: its starts against SciPy and scikit-learn, and its maps by scikit-learn's measures."""

import re

import numpy as np
import pytest
from scipy import linalg, optimize, sparse
from scipy.spatial import cKDTree
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits, make_swiss_roll
from sklearn.decomposition import PCA
from sklearn.manifold import trustworthiness

import wgpukernels as wk
from bench.vectors import manifold
from tests.support import blobs, fingerprints, gaussian
from wgpukernels.integrations.sklearn import UMAP
from wgpukernels.manifold import layout, mapper, spectral

DIGITS, LABELS = (each[:600] for each in load_digits(return_X_y=True))


def agreement(places, labels):
    """Give the share of rows whose nearest in the map has their label."""
    places = np.asarray(places)
    assert places.dtype == np.float32 and np.isfinite(places).all()
    return np.mean(labels[cKDTree(places).query(places, 2)[1][:, 1]] == labels)


def correlations(a, b):
    return np.abs(np.corrcoef(a.T, b.T).diagonal(a.shape[1]))


def test_a_map_keeps_neighbours_and_repeats_bit_for_bit(profile):
    places = wk.umap(DIGITS, n_epochs=150)
    assert trustworthiness(DIGITS, places) > 0.985 and agreement(places, LABELS) > 0.97
    again = wk.umap(DIGITS, n_epochs=150, neighbors=wk.knn_graph(DIGITS, 20))
    np.testing.assert_array_equal(again, places)
    assert (wk.umap(DIGITS, n_epochs=150, seed=1) != places).any()


@pytest.mark.parametrize("dim", [1, 5, 100])
def test_any_number_of_components(dim):
    places = wk.umap(DIGITS[:300], dim, n_epochs=100)
    assert places.shape == (300, dim) and agreement(places, LABELS[:300]) > 0.9


@pytest.mark.parametrize("name", ["surface", "long roll"])
def test_the_spectral_start_has_the_laplacians_eigenvectors(tiny, name):
    x = (
        manifold(2500, 12, 0) * 0.8 ** np.arange(12)
        if name == "surface"
        else make_swiss_roll(2500, random_state=0)[0]
    )
    model = UMAP(n_components=3, n_epochs=0, random_state=0).fit(x)
    weights = model.graph_.toarray() * (model.graph_.toarray() >= 1 / 200)
    vectors = linalg.eigh(sparse.csgraph.laplacian(weights, normed=True), subset_by_index=(1, 3))[1]
    assert correlations(model.embedding_, vectors).min() > 0.995
    np.testing.assert_allclose(
        [model.embedding_.min(0), model.embedding_.max(0)], [[0] * 3, [10] * 3], atol=1e-3
    )


@pytest.mark.parametrize(
    "form", [np.asarray, sparse.csr_array, wk.to_device, lambda x: 1e15 + x, lambda x: 1e30 * x]
)
def test_the_pca_start(form):
    start = np.asarray(wk.umap(form(DIGITS), 3, init="pca", n_epochs=0))
    assert correlations(start, PCA(3, svd_solver="full").fit_transform(DIGITS)).min() > 0.9999


@pytest.mark.parametrize(
    "init",
    [
        "pca",
        "random",
        gaussian(600, 2) * 1e30,
        np.zeros((600, 2)),
        np.sign(gaussian(600, 2), dtype=float) * 1e308,
    ],
    ids=lambda each: str(each)[:6],
)
def test_other_starts(init):
    assert agreement(wk.umap(DIGITS, init=init, n_epochs=100), LABELS) > 0.95


@pytest.mark.parametrize(("min_dist", "spread"), [(0, 1), (0.1, 1), (1, 1), (0.5, 3)])
def test_the_curve_is_the_least_squares_one(min_dist, spread):
    distances = np.linspace(0, 3 * spread, 300)
    wanted = np.minimum(np.exp((min_dist - distances) / spread), 1)
    expected = optimize.curve_fit(lambda d, a, b: 1 / (1 + a * d ** (2 * b)), distances, wanted)[0]
    np.testing.assert_allclose(layout.fit_curve(min_dist, spread), expected, 1e-4)


def test_min_dist_spaces_the_rows():
    tight, loose = (wk.umap(DIGITS, min_dist=each, n_epochs=100) for each in (0, 0.8))
    assert np.median(cKDTree(loose).query(loose, 2)[0][:, 1]) > 3 * np.median(
        cKDTree(tight).query(tight, 2)[0][:, 1]
    )


@pytest.mark.parametrize(
    ("x", "options"),
    [
        (sparse.csr_array(DIGITS), {"metric": "cosine"}),
        (wk.to_device, {"metric": "minkowski", "p": 3}),
        (DIGITS + 1e15, {}),
        (DIGITS * 1e-30, {}),
        (DIGITS * 1e30, {"metric": "cityblock"}),
        (DIGITS / np.linalg.norm(DIGITS, axis=1, keepdims=True), {"metric": "dot"}),
        (np.packbits(DIGITS > 7, axis=1), {"metric": "jaccard", "packed": True, "init": "pca"}),
        (DIGITS, {"metric": wk.Metric("abs(a - b)")}),
    ],
    ids=["sparse", "resident", "wide", "tiny", "huge", "dot", "packed", "custom"],
)
def test_other_metrics_and_kinds_of_rows(x, options):
    places = wk.umap(x(DIGITS) if callable(x) else x, n_epochs=60, **options)
    assert isinstance(places, wk.DeviceArray) == callable(x) and agreement(places, LABELS) > 0.88


def test_a_large_graph_is_approximate_and_shows_one_bar(monkeypatch, launches, capsys):
    monkeypatch.setattr(mapper, "_EXACT_BLOCKS", 0)
    x = manifold(1300, 24, 0)
    assert trustworthiness(x, wk.umap(x, 5, n_epochs=30, progress=True)) > 0.85 and launches["walk"]
    bars = re.findall(r"(\w+): +(\d+)%", capsys.readouterr().err)
    shown = [int(share) for _, share in bars]
    assert {name for name, _ in bars} == {"umap"} and shown == sorted(shown) and shown[-1] == 100


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_graph_in_many_pieces_keeps_them_apart_and_starts_them_in_order(form):
    labels = np.r_[np.arange(1000).repeat(4), [1000] * 300, [1001] * 300]
    centres = 1000 * gaussian(1002, 2)
    x = centres[labels] + 0.01 * gaussian(len(labels), 2, 1)
    places = wk.umap(form(x), n_neighbors=4, n_epochs=50)
    assert agreement(places, labels) > 0.9
    start = wk.umap(form(x), n_neighbors=4, n_epochs=0)
    assert np.corrcoef(pdist(x[::16]), pdist(start[::16]))[0, 1] > 0.95


def test_the_order_of_the_rows_does_not_tear_a_ring():
    angles = np.linspace(0, 2 * np.pi, 120, endpoint=False)
    for seed in range(3):
        places = wk.umap(np.c_[np.cos(angles), np.sin(angles)], n_epochs=100, seed=seed)
        assert np.linalg.norm(places - np.roll(places, 1, axis=0), axis=1).max() < 2


@pytest.mark.parametrize("most_edges", [64, 4096])
def test_copies_hubs_and_outliers(monkeypatch, most_edges):
    monkeypatch.setattr(spectral, "_MOST_EDGES", most_edges)
    # Every copy lists the first ones, which are then hubs. Some outliers are too far for float32's distances.
    x = np.vstack(
        [DIGITS, DIGITS[:1].repeat(3000, axis=0), 1e6 * gaussian(5, 64), [[3e38] * 64, [-3e38] * 64]]
    )
    places = wk.umap(x, n_epochs=80)
    assert np.abs(places).max() < 60 and agreement(places[:600], LABELS) > 0.95
    assert agreement(places[:3600], np.r_[LABELS, [LABELS[0]] * 3000]) > 0.98


def test_rows_with_nothing_in_common_have_no_edges_and_a_finite_place():
    x = np.vstack([np.pad(fingerprints(100, 64), ((0, 0), (0, 20))), np.eye(20, 84, 64, bool)])
    model = UMAP(metric="jaccard", n_epochs=20).fit(x)
    assert not model.graph_[100:].nnz and np.isfinite(model.embedding_).all()
    assert np.isfinite(wk.umap(x[100:], metric="jaccard", n_epochs=20)).all()


@pytest.mark.parametrize("init", ["spectral", "pca"])
@pytest.mark.parametrize("rows", [0, 1, 2, 3, 5, 15])
def test_few_rows_and_equal_rows(rows, init):
    for x in (blobs(rows, 3, 1), np.ones((rows, 3), np.float32)):
        places = wk.umap(x, 4, init=init, n_epochs=20)
        assert (
            places.shape == (rows, 4) and np.isfinite(places).all() and len(np.unique(places, axis=0)) == rows
        )


ROWS, IDS = gaussian(30, 3), (np.arange(30)[:, None] + np.arange(1, 15)) % 30


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 101}, "n_components must be at most 100"),
        ({"n_neighbors": 1}, "n_neighbors must be at least 2"),
        ({"min_dist": 2}, "at least min_dist"),
        ({"n_epochs": -1}, "n_epochs must be at least 0"),
        ({"init": "best"}, "init must be one of"),
        ({"init": ROWS}, r"init must have the shape \(30, 2\)"),
        ({"init": np.full((30, 2), np.nan)}, "row 0 of init"),
        ({"x": 1e-60 * ROWS.astype(float)}, "too small for float32"),
        ({"x": 1e25 * ROWS, "metric": "sqeuclidean"}, "too large for float32"),
        ({"neighbors": (np.ones((30, 14)), IDS[:, [0] * 14])}, "lists a row twice"),
        ({"x": [[0], [np.nan]]}, "row 1 of x"),
        ({"x": np.full((30, 3), np.nan), "neighbors": (1.0 * np.ones_like(IDS), IDS)}, "row 0 of x"),
        ({"x": np.broadcast_to(np.float32(1), (10**11, 1))}, "x must have at most"),
        ({"metric": "nearness", "neighbors": (1.0 * np.ones_like(IDS), IDS)}, "nearness"),
        ({"neighbors": (np.ones((30, 9)), IDS[:, :9])}, "at least n_neighbors - 1 = 14 others"),
        ({"neighbors": (np.ones((30, 14)), IDS + 30)}, "lists a row that x does not have"),
        ({"neighbors": (np.ones((30, 14)), (IDS - 1) % 30)}, "lists the row itself"),
        ({"neighbors": (-1.0 * IDS, IDS)}, "out of order"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        wk.umap(**{"x": ROWS} | options)


@pytest.mark.parametrize("neighbors", [None, (np.ones((30, 14)), IDS)])
@pytest.mark.parametrize("name", ["random_state", "exact"])
def test_an_unknown_argument_is_named(neighbors, name):
    with pytest.raises(TypeError, match=f"takes no argument '{name}'"):
        wk.umap(ROWS, neighbors=neighbors, **{name: 0})
