"""The headline calls on real data: all 10,000 queries on a GPU, and the first 120 on a software adapter."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

import faiss
import numpy as np
import pytest
from PIL import Image
from scipy.spatial import distance
from scipy.special import kl_div
from sklearn.decomposition import non_negative_factorization

import wgpukernels as wk
from bench.fashion_mnist import DEBIAN_FOLDER, FOLDER, images
from bench.vectors import manifold
from tests.support import SPACES, assert_connected, doc_examples, faiss_index, peer_recalls, recall, unit
from wgpukernels.runtime.device import current_device

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def train():
    return images("train")


@pytest.fixture(scope="module")
def queries():
    return images("t10k")[: 120 if current_device().info.kind == "CPU" else None]


def test_the_readme_example(train):
    """A discrete GPU takes all the images. The sample is for the CPU builds of Metal and DirectX 12."""
    rows, count = (len(train), 2000) if current_device().info.kind == "DiscreteGPU" else (1000, 50)
    got = {"x": train[:rows], "q": images("t10k")[:count]}
    example = re.sub(r"(?m)^[xq] = .*", "", doc_examples("README.md"))
    exec(example.replace("distances = wk.cdist", "matrix = wk.cdist"), got)
    x, q = got["x"].astype(np.float64), got["q"].astype(np.float64)
    assert np.abs(got["matrix"] - (1 - unit(q) @ unit(x).T)).max() <= 784 * 2.0**-25
    squares = (x * x).sum(axis=1) - 2 * q @ x.T + (q * q).sum(axis=1, keepdims=True)
    truth = np.argsort(squares, kind="stable")[:, :10]
    np.testing.assert_array_equal(got["nearest"].ids, truth)
    print(f"{count} x {rows}: recall {recall(got['ids'], truth):.4f}")
    assert recall(got["ids"], truth) >= 0.99
    np.testing.assert_allclose(got["distances"] ** 2, np.take_along_axis(squares, got["ids"], 1), rtol=1e-4)
    # k-means has converged: nearly every row is in the cluster whose mean is nearest.
    means = np.array([x[got["labels"] == label].mean(axis=0) for label in range(20)])
    assert (distance.cdist(x, means).argmin(axis=1) == got["labels"]).mean() >= 0.99


@pytest.mark.parametrize(("storage", "least"), [("int8", 0.99), ("int4", 0.93), ("int1", 0.7)])
def test_quantized_rows_keep_their_neighbours(train, queries, storage, least):
    train = train[: 100 * len(queries)]
    index, truth = wk.FlatIndex(784, storage=storage, refine="float16"), wk.knn(queries, train, 10).ids
    index.add(train)
    assert recall(index.search(queries, 10, oversample=1).ids, truth) >= least
    assert recall(index.search(queries, 10).ids, truth) >= 0.99


def test_cosine_cdist_agrees_with_scipy(train, queries):
    got = wk.cdist(queries, train, metric="cosine")
    wide = queries.astype(np.float64)

    def largest_error(first):
        columns = slice(first, first + 100)
        return np.abs(got[:, columns] - distance.cdist(wide, train[columns], "cosine")).max()

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        error = np.max(list(pool.map(largest_error, range(0, len(train), 100))))
    print(f"{len(queries)} queries: largest error {error:.2e}")
    assert error <= 784 * 2.0**-25
    assert np.array_equal(wk.cdist(queries, wk.to_device(train), metric="cosine"), got)


def test_exact_neighbours_are_those_of_float64(train, queries):
    """Squared distances of bytes are whole numbers, so float64 gets them exactly by expansion."""
    x = train.astype(np.float64)
    norms = (x * x).sum(axis=1)
    found = wk.knn(queries, train, 10)
    for part in np.split(np.arange(len(queries)), len(queries) // 100):
        q = queries[part].astype(np.float64)
        squares = norms - 2 * q @ x.T + (q * q).sum(axis=1, keepdims=True)
        ranks = np.sort(np.partition(squares * len(x) + np.arange(len(x)), 10)[:, :10])
        np.testing.assert_array_equal(found.ids[part], ranks % len(x))
        np.testing.assert_allclose(found.distances[part], np.sqrt(ranks // len(x)), rtol=1e-6)
    index = wk.FlatIndex(784, storage="float16")
    index.add(train)
    np.testing.assert_array_equal(index.search(queries, 10), found)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_recall_is_within_half_a_percent_of_faiss(train, queries, metric):
    x, q = train.astype(np.float32), queries.astype(np.float32)
    peer = faiss_index(x, metric, ef_construction=40)
    index = wk.HNSWIndex.from_faiss(peer, metric)
    if metric == "cosine":
        x, q = unit(x), unit(q)
    wide = x.astype(np.float64)
    half_norms = (wide * wide).sum(axis=1) / 2
    truth = np.vstack([np.argpartition(half_norms - part @ wide.T, 10)[:, :10] for part in np.split(q, 20)])
    for ef in (16, 64, 256):
        expected = recall(peer.search(q, 10, params=faiss.SearchParametersHNSW(efSearch=ef))[1], truth)
        got = recall(wk.hnsw_search(index, queries, 10, ef=ef).ids, truth)
        print(f"{len(queries)} queries, {metric}, ef={ef}: recall {got:.4f}, Faiss {expected:.4f}")
        assert abs(got - expected) <= 0.005


@pytest.mark.parametrize("metric", SPACES)
@pytest.mark.parametrize("data", ["Fashion-MNIST", "manifold"])
def test_a_graph_built_here_is_as_good_as_the_peers(walk_only, train, data, metric):
    full = current_device().info.kind != "CPU"
    rows, efc, efs = *((60_000, 200) if full else (2000, 40)), (10, 16, 32, 64)
    x, q = train[:rows].astype(np.float32), images("t10k")[: 2000 if full else 500].astype(np.float32)
    if data == "manifold":
        x, q = manifold(rows, 128, 0), manifold(len(q), 128, 1)
    truth = wk.knn(q, x, 10, metric).ids
    expected = np.array(list(peer_recalls(x, q, truth, metric, efs, ef_construction=efc)))
    print(f"{data}, {metric}, ef={efs}: better peer {expected.round(3)}")
    for adds in (1, 100):
        index = wk.HNSWIndex(x.shape[1], metric, ef_construction=efc)
        for part in np.split(x, adds):
            index.add(part)
        got = np.array([recall(index.search(q, 10, ef=ef).ids, truth) for ef in efs])
        print(f"  by {adds} adds: {got.round(3)}")
        assert (got >= expected - 0.01).all()
        assert_connected(index)


@pytest.mark.parametrize("loss", ["frobenius", "kullback-leibler"])
def test_nmf_follows_scikit_learn(queries, loss):
    v, rng = queries[:2000] / 255, np.random.default_rng(0)
    w, h = rng.random((len(v), 64)) / 8, rng.random((64, 784)) / 8
    fit = wk.nmf(v, 64, loss=loss, tol=0, init=(w, h))
    w, h, _ = non_negative_factorization(v, w, h, 64, init="custom", solver="mu", beta_loss=loss, tol=0)
    expected = ((v - w @ h) ** 2 if loss == "frobenius" else kl_div(v + 1e-10, w @ h + 1e-10)).sum()
    print(f"{len(v)} images, {loss}: loss off by {abs(fit.error / expected - 1):.1e}")
    assert fit.error == pytest.approx(expected, rel=1e-3)


def test_the_nmf_example_draws_its_picture(queries, tmp_path, monkeypatch):
    fit, names = wk.nmf, {}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        wk, "nmf", lambda v, *arguments, **options: fit(v[: len(queries)], *arguments, **options)
    )
    exec(doc_examples("docs/nmf.md").replace(DEBIAN_FOLDER, FOLDER.as_posix()), names)
    assert (names["parts"] < 0.1).mean() > 0.6  # parts, not whole garments
    assert Image.open("parts.png").size == (720, 720)
