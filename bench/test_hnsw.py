"""Building and searching beside Faiss on all cores. Each side searches the graph that it built."""

import json
from functools import partial
from typing import Any, NamedTuple

import faiss
import numpy as np
import pytest
import torch

import wgpukernels as wk
from bench.fashion_mnist import images
from bench.plot import CURVES
from bench.timing import timed
from bench.vectors import manifold
from wgpukernels.runtime.device import current_device

OURS = "wgpukernels"
HALF = "wgpukernels, float16"
K = 10
RECALL = 0.95
DATA = {
    "1M x 128": lambda: (manifold(1_000_000, 128, 0), manifold(10_000, 128, 1)),
    "1M x 768": lambda: (manifold(1_000_000, 768, 0), manifold(10_000, 768, 1)),
    "Fashion-MNIST": lambda: (images("train").astype(np.float32), images("t10k").astype(np.float32)),
}
TARGETS = {
    ("1M x 128", "build"): "25x",
    ("1M x 128", "resident"): "45x",
    ("1M x 128", "resident, float16"): "55x",
    ("1M x 128", "NumPy to NumPy"): "20x",
    ("1M x 768", "build"): "12x",
    ("1M x 768", "NumPy to NumPy"): "25x",
}


class Contest(NamedTuple):
    name: str
    queries: np.ndarray
    truth: np.ndarray
    searches: dict[str, Any]


def recall(ids, truth):
    return (np.asarray(ids)[:, :, None] == truth[:, None, :]).any(axis=1).mean()


def true_neighbours(queries, x):
    rows = torch.from_numpy(x).cuda().double()
    parts = torch.from_numpy(queries).cuda().double().split(500_000_000 // len(x))
    return torch.cat([torch.cdist(part, rows).topk(K, largest=False).indices for part in parts]).cpu().numpy()


@pytest.fixture(scope="module", params=DATA)
def contest(request, report):
    """Each side searches with the smallest even ef at which it reaches the recall."""
    name, (x, queries) = request.param, DATA[request.param]()
    truth = true_neighbours(queries, x)
    peer = faiss.IndexHNSWFlat(x.shape[1], 16)
    peer.hnsw.efConstruction = 200
    report(f"HNSW {name}, build", "Faiss", timed(partial(peer.add, x))[1], TARGETS.get((name, "build"), ""))
    index, seconds = timed(partial(wk.hnsw_build, x), 3)
    report(f"HNSW {name}, build", OURS, seconds)
    searches = {
        OURS: partial(index.search, k=K),
        HALF: partial(wk.hnsw_build(x, storage="float16").search, k=K),
        "Faiss": lambda q, ef: peer.search(q, K, params=faiss.SearchParametersHNSW(efSearch=ef)),
    }
    for side, search in searches.items():
        ef = next(ef for ef in range(K, 200, 2) if recall(search(queries, ef=ef)[1], truth) >= RECALL)
        searches[side] = partial(search, ef=ef)
        print(f"{name}, {side}: ef={ef}, recall {recall(search(queries, ef=ef)[1], truth):.4f}")
    return Contest(name, queries, truth, searches)


def test_recall_against_speed(contest):
    """Saves the points that `bench/plot.py` draws."""
    curves = {}
    for side in (OURS, "Faiss"):
        search = contest.searches[side]
        points = [timed(partial(search, contest.queries, ef=ef), 5) for ef in (10, 16, 24, 40, 64, 100, 160)]
        curves[side] = [
            (recall(found[1], contest.truth), len(found[1]) / seconds) for found, seconds in points
        ]
    assert all(ours[0] >= peer[0] - 0.01 for ours, peer in zip(*curves.values(), strict=True))
    CURVES.mkdir(parents=True, exist_ok=True)
    saved = {"device": current_device().info.name, "cores": faiss.omp_get_max_threads(), "curves": curves}
    (CURVES / f"{contest.name}.json").write_text(json.dumps(saved))


@pytest.mark.parametrize("contender", [OURS, "Faiss"])
@pytest.mark.parametrize("where", ["resident", "resident, float16", "NumPy to NumPy"])
def test_many_queries(measure, contest, where, contender):
    def check(found):
        assert recall(found[1], contest.truth) >= RECALL

    resident = contender == OURS and where.startswith("resident")
    search = contest.searches[HALF if resident and "float16" in where else contender]
    measure(
        f"HNSW {contest.name}, 10,000 queries, {where}",
        contender,
        partial(search, wk.to_device(contest.queries) if resident else contest.queries),
        check,
        target=TARGETS.get((contest.name, where), ""),
    )


def test_small_additions():
    x, queries = DATA["1M x 128"]()
    index = wk.hnsw_build(x)
    for grown in (wk.hnsw_build(x[:10_000]), index):
        rows = iter(queries)
        seconds = timed(lambda grown=grown, rows=rows: (grown.add(next(rows)), wk.synchronize()), 101)[1]
        print(f"one row added to {len(grown) - 101:,}: {seconds * 1e3:.1f} ms")
