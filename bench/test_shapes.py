"""Awkward shapes beside PyTorch, and the sizes below which the CPU wins."""

from functools import partial

import faiss
import numpy as np
import pytest
import torch
from scipy.spatial import distance
from sklearn.metrics import pairwise_distances

import wgpukernels as wk
from bench.test_distances import check_rows, on_cuda, torch_cosine
from bench.test_search import torch_knn
from bench.timing import steady

QUERIES = (1, 8, 32, 33, 64, 65, 100)


def normal(rows, dim, seed):
    generator = torch.Generator("cuda").manual_seed(seed)
    return torch.randn(rows, dim, device="cuda", generator=generator).cpu().numpy()


def race(ours, peer):
    seconds = steady(lambda: (ours(), wk.synchronize())), steady(lambda: (peer(), torch.cuda.synchronize()))
    return "{:.2f}/{:.2f}".format(*np.multiply(seconds, 1e3))


@pytest.mark.parametrize("dim", [2, 3, 100, 1536])
def test_few_queries(dim):
    """PyTorch is spared normalising the rows and taking their norms."""
    x, queries = normal(min(1_000_000, 2**27 // dim), dim, 0), normal(max(QUERIES), dim, 1)
    ours, theirs = (wk.to_device(queries), wk.to_device(x)), (on_cuda(queries), on_cuda(x))
    unit, norms = torch.nn.functional.normalize(theirs[1]), (theirs[1] ** 2).sum(1)
    check_rows(queries, x, "euclidean", wk.cdist(*ours))
    calls = {
        "cdist": (wk.cdist, torch.cdist),
        "cosine_similarity": (wk.cosine_similarity, lambda q, _: torch.nn.functional.normalize(q) @ unit.T),
        "knn": (partial(wk.knn, k=10), partial(torch_knn, norms=norms, k=10)),
    }
    print(f"\n{len(x):,} x {dim}; our ms / PyTorch's, for {QUERIES} queries")
    for name, (call, peer) in calls.items():
        times = [
            race(partial(call, ours[0][:n], ours[1]), partial(peer, theirs[0][:n], theirs[1]))
            for n in QUERIES
        ]
        print(f"{name:>18}", *times)


@pytest.mark.parametrize(("rows", "dim"), [(8192, 128), (8193, 128), (8192, 129), (8192, 768), (8193, 769)])
def test_just_past_a_tile(rows, dim):
    x = normal(rows, dim, 0)
    ours, theirs = wk.to_device(x), on_cuda(x)
    check_rows(x, x, "cosine", wk.cdist(ours, ours, "cosine"))
    times = race(partial(wk.cdist, ours, ours, "cosine"), partial(torch_cosine, theirs, theirs))
    print(f"\ncosine {rows} x {rows} x {dim}; our ms / PyTorch's: {times}")


def scipy_race(size, dim):
    x = normal(size, dim, 0)
    check_rows(x, x, "euclidean", wk.cdist(x, x))
    return partial(wk.cdist, x, x), partial(distance.cdist, x, x)


def sklearn_race(size, dim):
    x, y = normal(size, dim, 0), normal(size, dim, 1)
    check_rows(x, y, "cosine", wk.cdist(x, y, "cosine"))
    return partial(wk.cdist, x, y, "cosine"), partial(pairwise_distances, x, y, "cosine")


def flat_race(size, dim):
    x, index, peer = normal(size, dim, 0), wk.FlatIndex(dim), faiss.IndexFlatL2(dim)
    index.add(x)
    peer.add(x)
    assert index.search(x[5], 10).ids[0] == 5
    return partial(index.search, x[:1], 10), partial(peer.search, x[:1], 10)


@pytest.mark.parametrize("dim", [3, 128])
@pytest.mark.parametrize(
    ("contest", "sizes"),
    [
        (scipy_race, (32, 64, 128, 256, 512, 1024)),
        (sklearn_race, (32, 128, 256, 512, 1024)),
        (flat_race, (3000, 10_000, 30_000, 100_000, 300_000)),
    ],
    ids=["SciPy", "scikit-learn", "Faiss"],
)
def test_where_the_cpu_wins(contest, sizes, dim):
    times = [[steady(call) * 1e3 for call in contest(size, dim)] for size in sizes]
    print(f"\n{contest.__name__}, d={dim}, from NumPy; our ms / the peer's")
    print(*(f"{size:,}: {ours:.2f}/{peer:.2f}" for size, (ours, peer) in zip(sizes, times, strict=True)))
