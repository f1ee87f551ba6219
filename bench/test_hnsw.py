"""hnsw_search beside Faiss on all cores, on the same graph."""

from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import faiss
import numpy as np
import pytest
import torch

import wgpukernels as wk
from bench.fashion_mnist import images
from bench.vectors import manifold

OURS = "wgpukernels"
K = 10
RECALL = 0.95
DATA = {
    "1M x 128": lambda: (manifold(1_000_000, 128, 0), manifold(10_000, 128, 1)),
    "Fashion-MNIST": lambda: (images("train").astype(np.float32), images("t10k").astype(np.float32)),
}


class Contest(NamedTuple):
    name: str
    queries: np.ndarray
    truth: np.ndarray
    searches: dict[str, Any]


def recall(ids, truth):
    return (np.asarray(ids)[:, :, None] == truth[:, None, :]).any(axis=1).mean()


def faiss_graph(x, path):
    """Building takes most of a minute, so the graph is kept in pytest's cache."""
    if not path.exists():
        index = faiss.IndexHNSWFlat(x.shape[1], 16)
        index.hnsw.efConstruction = 200
        index.add(x)
        faiss.write_index(index, str(path))
    return faiss.read_index(str(path))


@pytest.fixture(scope="module", params=DATA)
def contest(request, pytestconfig):
    """Each side searches with the smallest even ef at which it reaches the recall."""
    x, queries = DATA[request.param]()
    rows = torch.from_numpy(x).cuda().double()
    parts = torch.from_numpy(queries).cuda().double().split(500)
    truth = (
        torch.cat([torch.cdist(part, rows).topk(K, largest=False).indices for part in parts]).cpu().numpy()
    )
    peer = faiss_graph(x, pytestconfig.cache.mkdir("graphs") / f"{len(x)}.faiss")
    searches = {
        OURS: partial(wk.HNSWIndex.from_faiss(peer).search, k=K),
        "Faiss": lambda q, ef: peer.search(q, K, params=faiss.SearchParametersHNSW(efSearch=ef)),
    }
    for name, search in searches.items():
        ef = next(ef for ef in range(K, 200, 2) if recall(search(queries, ef=ef)[1], truth) >= RECALL)
        searches[name] = partial(search, ef=ef)
        print(f"{request.param}, {name}: ef={ef}, recall {recall(search(queries, ef=ef)[1], truth):.4f}")
    return Contest(request.param, queries, truth, searches)


@pytest.mark.parametrize("contender", [OURS, "Faiss"])
@pytest.mark.parametrize(("where", "target"), [("resident", "35x"), ("NumPy to NumPy", "20x")])
def test_many_queries(measure, contest, where, target, contender):
    def check(found):
        assert recall(found[1], contest.truth) >= RECALL

    resident = contender == OURS and where == "resident"
    measure(
        f"HNSW {contest.name}, 10,000 queries, {where}",
        contender,
        partial(contest.searches[contender], wk.to_device(contest.queries) if resident else contest.queries),
        check,
        target=target if contest.name == "1M x 128" else "",
    )


@pytest.mark.parametrize("contender", [OURS, "Faiss"])
def test_one_query(measure, contest, contender):
    search = contest.searches[contender]
    batch_ids = search(contest.queries)[1]
    rows = cycle(range(len(contest.queries)))  # a new query each time, so caches are cold

    def call():
        row = next(rows)
        return row, search(contest.queries[row, None])[1]

    def check(result):
        row, ids = result
        np.testing.assert_array_equal(ids[0], batch_ids[row])

    work = f"HNSW {contest.name}, one query, NumPy to NumPy"
    measure(work, contender, call, check, target="0.8 ms" if contest.name == "1M x 128" else "")
