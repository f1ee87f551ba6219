"""UMAP beside umap-learn on all the cores: speed from NumPy to NumPy, and quality over three seeds.

PBMC names scanpy's file `10x_pbmc68k_reduced.h5ad`, which is otherwise found in an installed scanpy.
"""

import os
from functools import cache, partial
from importlib.util import find_spec
from itertools import product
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
pytestmark = pytest.mark.filterwarnings("ignore:::umap", "ignore::FutureWarning")


def images():
    parts = [
        (fashion_mnist.images(each).astype(np.float32), fashion_mnist.labels(each))
        for each in ("train", "t10k")
    ]
    return "euclidean", *parts[0], *parts[1]


def text(rows=200_000):
    """The passages have no labels, so their k-means clusters stand in."""
    x = np.array(embeddings(MINILM, 10**6, 0)[0][: rows + 5000])
    labels = wk.kmeans(x, 20, metric="cosine").labels
    return "cosine", x[:rows], labels[:rows], x[rows:], labels[rows:]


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
    x = np.random.default_rng(0).random((20_000, 20), np.float32)
    umap.UMAP(metric=metric, n_epochs=11, force_approximation_algorithm=True).fit(x)


@pytest.mark.parametrize("data", [images, text])
def test_speed(report, data):
    metric, x, labels, *_ = data()
    work, judge = f"UMAP, {data.__name__}, {len(x):,} rows", Judge(x, labels, metric)
    compile_peer(metric)
    # umap-learn takes one core if it has a seed.
    runs = [timed(partial(umap.UMAP(metric=metric).fit_transform, x)) for _ in range(2)]
    report(work, "umap-learn", min(seconds for _, seconds in runs), "20x")
    report(work, OURS, steady(partial(wk.umap, x, metric=metric), repeats=3))
    assert_as_good(
        work,
        [judge(places) for places, _ in runs],
        [judge(wk.umap(x, metric=metric, seed=seed)) for seed in range(2)],
    )


@pytest.mark.parametrize("data", [images, partial(text, 20_000), cells], ids=["images", "text", "cells"])
def test_quality(request, data):
    metric, x, labels, new, new_labels = data()
    judge, scores = Judge(x, labels, metric), {umap.UMAP: [], UMAP: []}
    for kind, seed in product(scores, range(3)):
        model = kind(metric=metric, random_state=seed).fit(x)
        scores[kind].append(judge(model.embedding_, model.transform(new), new_labels))
    assert_as_good(request.node.name, *scores.values())


def assert_as_good(work, peers, ours):
    for measure in peers[0]:
        bar, got = ([scores[measure] for scores in side] for side in (peers, ours))
        sides = " | ".join(f"{np.mean(side):.3f} from {np.round(side, 3)}" for side in (got, bar))
        print(f"\n| {work} | {measure} | {sides} |", end="")
    # The order of classes varies more than that from seed to seed.
    steady_measures = set(peers[0]) - {"order of classes"}
    assert all(
        np.mean([a[each] - b[each] for a, b in zip(ours, peers, strict=True)]) >= -0.01
        for each in steady_measures
    )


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
