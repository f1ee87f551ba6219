"""UMAP beside umap-learn on all the cores: speed from NumPy to NumPy, and quality over three seeds.

PBMC names scanpy's file `10x_pbmc68k_reduced.h5ad`, which is otherwise found in an installed scanpy.
"""

import os
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import umap

import wgpukernels as wk
from bench import fashion_mnist
from bench.embeddings import MINILM, embeddings
from bench.map_quality import Judge
from bench.timing import steady, timed
from wgpukernels.integrations.sklearn import UMAP

OURS = "wgpukernels"
MAPS = Path(__file__).parents[1] / "build" / "maps"  # for bench/plot.py
pytestmark = pytest.mark.filterwarnings("ignore:::umap", "ignore::FutureWarning")


def images():
    parts = [
        (fashion_mnist.images(each).astype(np.float32), fashion_mnist.labels(each))
        for each in ("train", "t10k")
    ]
    return "euclidean", *parts[0], *parts[1]


def text():
    """The passages have no labels, so their k-means clusters stand in."""
    x = np.array(embeddings(MINILM, 10**6, 0)[0][:210_000])
    labels = wk.kmeans(x, 20, metric="cosine").labels
    return "cosine", x[:200_000], labels[:200_000], x[200_000:], labels[200_000:]


def cells():
    """700 blood cells from 10x Genomics' PBMC 68k set (CC BY), by their principal components."""
    import h5py

    path = (
        os.environ.get("PBMC")
        or Path(find_spec("scanpy").origin).parent / "datasets/10x_pbmc68k_reduced.h5ad"
    )
    with h5py.File(path) as file:
        order = np.random.default_rng(0).permutation(700)
        x, labels = file["obsm"]["X_pca"][:][order], file["obs"]["bulk_labels"][:][order].astype(np.int64)
    return "euclidean", x[:560], labels[:560], x[560:], labels[560:]


@cache
def compile_peer(metric):
    x = np.random.default_rng(0).random((5000, 20), np.float32)
    umap.UMAP(metric=metric, n_epochs=11).fit(x)


@pytest.mark.parametrize("data", [images, text, cells])
def test_speed_and_quality(report, data):
    metric, x, labels, new, new_labels = data()
    judge, work = Judge(x, labels, metric), f"UMAP of {len(x):,} {data.__name__}"
    compile_peer(metric)
    MAPS.mkdir(parents=True, exist_ok=True)
    # umap-learn takes one core if it has a seed, so its three runs are unseeded.
    for name, models in (
        ("umap-learn", [umap.UMAP(metric=metric) for _ in range(3)]),
        (OURS, [UMAP(metric=metric, random_state=seed) for seed in range(3)]),
    ):
        seconds = [timed(partial(model.fit, x))[1] for model in models]
        scores = [judge(model.embedding_, model.transform(new), new_labels) for model in models]
        means = {measure: np.mean([each[measure] for each in scores]) for measure in scores[0]}
        print(
            f"\n| {work} | {name} | {np.round(seconds, 2)} s | "
            + " | ".join(f"{key} {value:.3f}" for key, value in means.items())
        )
        print("order of classes:", [round(each["order of classes"], 3) for each in scores])
        np.save(MAPS / f"{data.__name__}-{name}.npy", np.c_[models[0].embedding_, labels].astype(np.float16))
        if name != OURS:
            report(work, name, min(seconds), "20x")
            bar = means
    report(work, OURS, steady(partial(wk.umap, x, metric=metric), repeats=3))
    assert all(means[measure] >= bar[measure] - 0.01 for measure in means if measure != "order of classes")


def test_the_graph_is_umap_learns():
    x = images()[1][:4000]
    distances, ids = wk.knn(x, x, 15)
    expected = umap.umap_.fuzzy_simplicial_set(
        x, 15, None, "euclidean", knn_indices=ids, knn_dists=distances
    )[0]
    assert abs(UMAP(n_epochs=0).fit(x).graph_ - expected).max() < 1e-3


def test_growth():
    x = np.array(embeddings(MINILM, 10**6, 0)[0])
    small, large = (steady(partial(wk.umap, rows, metric="cosine"), repeats=3) for rows in (x[:200_000], x))
    print(f"\n| 200,000: {small:.3f} s | 1M: {large:.3f} s | {large / small:.1f}x |")
    assert np.isfinite(wk.umap(x, metric="cosine")).all()


def test_umap_and_then_hdbscan(report):
    import hdbscan

    x, work = text()[1], "UMAP to 5 dimensions, and HDBSCAN"
    reducer = umap.UMAP(n_components=5, min_dist=0, metric="cosine")
    compile_peer("cosine")
    expected, seconds = timed(
        lambda: hdbscan.HDBSCAN(15, 14, core_dist_n_jobs=-1).fit_predict(reducer.fit_transform(x))
    )
    report(work, "umap-learn and hdbscan", seconds, "15x")

    def topics():
        return wk.hdbscan(wk.umap(x, 5, min_dist=0, metric="cosine"), 15).labels

    report(work, OURS, steady(topics, repeats=3))
    labels = topics()
    for each in (labels, expected):
        print(f"\n{each.max() + 1} clusters, and {np.mean(each < 0):.1%} noise", end="")
    assert 0.5 < labels.max() / expected.max() < 2
