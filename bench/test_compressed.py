"""Quantized storage and bits, on a million sentence embeddings and on Fashion-MNIST."""

import json
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import NamedTuple

import faiss
import numpy as np
import pytest
import torch

import wgpukernels as wk
from bench.embeddings import E5, MINILM, embeddings
from bench.fashion_mnist import images
from bench.plot import STORAGES
from bench.test_hnsw import OURS, RECALL, K, recall, true_neighbours
from bench.test_scaling import at_peak
from bench.timing import in_turn, steady, timed
from bench.vectors import manifold
from wgpukernels.runtime.device import current_device

ROWS, QUERIES = 1_000_000, 10_000
# Each storage's least recall with no refining, and its largest share of float32's memory at d=384.
TARGETS = {"int8": (0.99, 0.27), "int4": (0.93, 0.15), "int1": (0, 0.05)}
CHOICES = [("float32", None), ("float16", None), ("int8", None), ("int4", "float16"), ("int1", "float16")]


class Data(NamedTuple):
    x: np.ndarray
    queries: np.ndarray
    truth: np.ndarray
    metric: str = "cosine"


def embedded(model):
    x, queries = map(np.array, embeddings(model, ROWS, QUERIES))
    return Data(x, queries, true_neighbours(queries, x))


def fashion_mnist():
    x, queries = (images(name).astype(np.float32) for name in ("train", "t10k"))
    return Data(x, queries, true_neighbours(queries, x), "euclidean")


@pytest.fixture(scope="module")
def minilm():
    return embedded(MINILM)


def flat(data, storage, refine=None):
    index = wk.FlatIndex(data.x.shape[1], data.metric, storage=storage, refine=refine)
    index.add(data.x)
    return index


def least_ef(search, truth):
    return next(ef for ef in range(K, 300, 2) if recall(search(ef=ef)[1], truth) >= RECALL)


@pytest.mark.parametrize(
    "load", [partial(embedded, MINILM), partial(embedded, E5), fashion_mnist], ids=["MiniLM", "E5", "Fashion"]
)
def test_flat_recall_and_memory(load):
    data, met = load(), []
    whole = flat(data, "float32").nbytes
    for storage, (least, share) in TARGETS.items():
        index = flat(data, storage)
        plain, refined = (
            recall(each.search(data.queries, K).ids, data.truth)
            for each in (index, flat(data, storage, "float16"))
        )
        print(f"\n{storage}: recall {plain:.4f}, refined {refined:.4f}, {index.nbytes / whole:.3f} the bytes")
        met += [plain >= least, refined >= 0.99, index.nbytes <= share * whole]
    assert all(met)


@pytest.mark.parametrize("contender", [OURS, "PyTorch"])
@pytest.mark.parametrize(
    ("storage", "refine", "target"),
    [("int8", None, "3x"), ("int1", "float16", "1.5x"), ("int1", "float32", "")],
)
def test_flat_search(measure, minilm, storage, refine, target, contender):
    def check(ids):
        assert recall(ids.cpu() if contender == "PyTorch" else ids, minilm.truth) >= 0.99

    work = f"FlatIndex, {storage}, refine={refine}, 10,000 queries"
    if contender == OURS:
        index, queries = flat(minilm, storage, refine), wk.to_device(minilm.queries)
        measure(work, OURS, lambda: index.search(queries, K).ids, check, wait=wk.synchronize)
        return
    rows, parts = torch.from_numpy(minilm.x).cuda(), torch.from_numpy(minilm.queries).cuda().split(2000)

    def search():
        return torch.cat([(part @ rows.T).topk(K).indices for part in parts])

    measure(work, contender, search, check, target=target, wait=torch.cuda.synchronize)


def test_each_storage(report, minilm):
    """Prints the table of docs/performance.md, and saves the points of its chart."""
    x, truth, queries = minilm.x, minilm.truth, wk.to_device(minilm.queries)
    curves, times, builds = {}, {}, {}
    for storage, refine in CHOICES:
        build = partial(wk.hnsw_build, metric="cosine", storage=storage, refine=refine)
        build(x[:50_000])
        graph, builds[storage] = timed(partial(build, x))
        search = partial(graph.search, queries, K)
        ef, scan = least_ef(search, truth), flat(minilm, storage, refine)
        times[storage] = steady(partial(search, ef=ef), 0.4)
        print(
            f"\n{storage}, refine={refine}: flat {scan.nbytes / 1e6:.0f} MB, "
            f"recall {recall(scan.search(queries, K).ids, truth):.4f}, "
            f"{steady(partial(scan.search, queries, K), repeats=3) * 1e3:.1f} ms, "
            f"one query {steady(partial(scan.search, minilm.queries[0], K), repeats=21) * 1e3:.2f} ms; "
            f"graph {graph.nbytes / 1e6:.0f} MB, built in {builds[storage]:.2f} s, "
            f"{times[storage] * 1e3:.2f} ms at ef={ef}, recall {recall(search(ef=ef).ids, truth):.4f}"
        )
        searches = [partial(search, ef=each) for each in (20, 40, 64, 100, 200, 400)]
        points = [(recall(each().ids, truth), QUERIES / steady(each, repeats=3)) for each in searches]
        curves[storage] = {"refine": refine, "bytes": graph.nbytes, "points": points}
    STORAGES.parent.mkdir(parents=True, exist_ok=True)
    STORAGES.write_text(json.dumps({"device": current_device().info.name, "curves": curves}))

    peer = faiss.IndexHNSWFlat(x.shape[1], 16, faiss.METRIC_INNER_PRODUCT)
    peer.hnsw.efConstruction = 200
    peer_build = timed(partial(peer.add, x))[1]

    def peer_search(ef):
        return peer.search(minilm.queries, K, params=faiss.SearchParametersHNSW(efSearch=ef))

    peer_time = timed(partial(peer_search, least_ef(peer_search, truth)), 5)[1]
    for work, ours, peers in (
        ("10,000 queries", times["int8"], {"float32": (times["float32"], "2x"), "Faiss": (peer_time, "90x")}),
        ("build", builds["int8"], {"float32": (builds["float32"], "1x"), "Faiss": (peer_build, "")}),
    ):
        for name, result in {OURS: (ours,), **peers}.items():
            report(f"HNSW, int8, {work}", name, *result)


@pytest.mark.parametrize("kind", [wk.FlatIndex, wk.HNSWIndex])
def test_several_axes(kind):
    """Prints the table of docs/performance.md. The second cloud has the first one's offset, or another."""
    rng = np.random.default_rng(0)
    halves, queries = np.split(manifold(400_000, 384, 0), 2), manifold(QUERIES, 384, 1)
    offsets = 10 * halves[0].std() * rng.choice(np.float32([-1, 1]), (2, 384))
    for storage in ("int8", "int1"):
        calls = []
        for second in offsets:
            index = kind(384, storage=storage)
            index.add(halves[0] + offsets[0])
            index.add(halves[1] + second)
            calls.append(partial(index.search, wk.to_device(queries + second), K))
        one, two = in_turn(calls, 21)
        print(f"\n{kind.__name__}, {storage}: one axis {one * 1e3:.2f} ms, two {two * 1e3:.2f} ms")


@pytest.fixture(scope="module")
def bits(minilm):
    """The signs of 1,024 random projections of the rows, and of 2,000 queries."""
    planes = np.random.default_rng(0).standard_normal((minilm.x.shape[1], 1024), np.float32)
    return [np.packbits(rows @ planes > 0, axis=1) for rows in (minilm.x, minilm.queries[:2000])]


@pytest.mark.parametrize(("count", "target"), [(2000, "40x"), (1, "25x")])
def test_bits(report, bits, count, target):
    """Faiss has only Hamming, so Jaccard is timed against that too."""
    x, queries, peer = bits[0], bits[1][:count], faiss.IndexBinaryFlat(1024)
    peer.add(x)
    peer_time = steady(partial(peer.search, queries, K), repeats=3 if count > 1 else 21)
    both, either = (
        np.bitwise_count(combine(x, queries[0])).sum(axis=1) for combine in (np.bitwise_and, np.bitwise_or)
    )
    expected = {"hamming": peer.search(queries, K)[0] / 1024, "jaccard": np.sort(1 - both / either)[None, :K]}
    for metric, distances in expected.items():
        index, work = wk.FlatIndex(1024, metric), f"FlatIndex, {metric}, 1,024 bits, {count:,} queries, NumPy"
        index.add(x)
        np.testing.assert_allclose(index.search(queries, K).distances[: len(distances)], distances, 1e-6)
        report(work, OURS, steady(partial(index.search, queries, K), 0.4, 21))
        report(work, "Faiss", peer_time, target)


def within_the_budget(path, truth):
    x, queries = embeddings(MINILM, 10 * ROWS, len(truth))

    def work():
        start = time.perf_counter()
        index = wk.hnsw_build(x, "cosine", storage="int4", refine="float16")
        print(f"\n10M x 384, int4: built in {time.perf_counter() - start:.1f} s, {index.nbytes / 1e9:.2f} GB")
        print(f"saved in {timed(partial(index.save, path))[1]:.1f} s")
        del index
        index, seconds = timed(partial(wk.load_index, path, mmap=True))
        ef = least_ef(partial(index.search, queries, K), truth)
        search = partial(index.search, queries, K, ef=ef)
        print(
            f"mapped in {seconds:.1f} s; {len(queries):,} queries in {steady(search) * 1e3:.1f} ms at ef={ef}"
        )
        return recall(search().ids, truth)

    found, _, peak = at_peak(work)
    return found, peak


def test_ten_million_rows_in_4_gb(tmp_path, monkeypatch):
    x, queries = embeddings(MINILM, 10 * ROWS, 1000)
    asked = torch.from_numpy(np.array(queries)).cuda()
    scores = [asked @ torch.from_numpy(np.array(part)).cuda().T for part in np.split(x, 10)]
    best = [part.topk(K) for part in scores]
    rows = torch.cat([each.indices + number * ROWS for number, each in enumerate(best)], 1)
    truth = rows.gather(1, torch.cat([each.values for each in best], 1).topk(K).indices).cpu().numpy()
    del scores
    torch.cuda.empty_cache()
    monkeypatch.setenv("WGPUKERNELS_MEMORY", str(4 * 10**9))
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        found, peak = process.submit(within_the_budget, tmp_path / "index.npz", truth).result()
    print(f"recall {found:.4f}; the card's memory rose by at most {peak / 1e9:.2f} GB, the driver's included")
    assert found >= RECALL
