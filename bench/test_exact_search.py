"""Exact cosine search of a million embeddings, beside PyTorch in float32 and in inexact float16.

The targets are for matrix units, so run this with WGPUKERNELS_RUNTIME=dawn too.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
import torch

import wgpukernels as wk
from bench.embeddings import MINILM, embeddings
from bench.vectors import manifold

OURS = "wgpukernels"
ROWS, QUERIES, DIM, K = 1_000_000, 10_000, 384, 10
PEERS = {"PyTorch": torch.float32, "PyTorch float16": torch.float16}
CHECKED_QUERIES = 1000
BAND = 2000  # queries, which keeps PyTorch's matrix to 8 GB


class Data(NamedTuple):
    name: str
    queries: torch.Tensor
    x: torch.Tensor

    def resident(self):
        return [wk.to_device(each.cpu().numpy()) for each in (self.queries, self.x)]

    def first_products(self):
        return self.queries[:CHECKED_QUERIES] @ self.x.T


@pytest.fixture(scope="module", params=["manifold", "MiniLM"])
def data(request):
    if request.param == "MiniLM":
        x, queries = embeddings(MINILM, ROWS, QUERIES)
    else:
        x, queries = manifold(ROWS, DIM, 0), manifold(QUERIES, DIM, 1)
    rows = (torch.nn.functional.normalize(torch.tensor(each).cuda()) for each in (queries, x))
    return Data(f"{request.param} 10,000 x 1M x 384", *rows)


@pytest.mark.parametrize(("contender", "target"), [(OURS, ""), ("PyTorch", ""), ("PyTorch float16", "2.2x")])
def test_knn(measure, data, contender, target):
    work, truth = f"cosine knn, {data.name}, k={K}", data.first_products().topk(K).values

    def check(found):
        np.testing.assert_allclose(
            1 - np.asarray(found.distances)[:CHECKED_QUERIES], truth.cpu().numpy(), atol=2e-5
        )

    def check_peer(found):
        assert (found[0].values[:CHECKED_QUERIES] - truth).abs().max() < 2e-3

    if contender == OURS:
        measure(work, OURS, partial(wk.knn, *data.resident(), K, "cosine"), check, wait=wk.synchronize)
        return
    queries, x = (each.to(PEERS[contender]) for each in (data.queries, data.x))

    def call():
        return [(band @ x.T).topk(K) for band in queries.split(BAND)]

    measure(work, contender, call, check_peer, target=target, wait=torch.cuda.synchronize)


@pytest.mark.parametrize(("contender", "target"), [(OURS, ""), ("PyTorch", "5x"), ("PyTorch float16", "")])
def test_radius_search(measure, data, contender, target):
    """PyTorch only lists the pairs, without their distances or their order."""
    work, hits = f"cosine radius_search, {data.name}, about {K} hits each", K * CHECKED_QUERIES
    least = float(data.first_products().flatten().topk(hits).values[-1])

    def check(found):
        assert np.asarray(found[0])[CHECKED_QUERIES] == pytest.approx(hits, rel=1e-2)

    def check_peer(found):
        assert int((found[0][:, 0] < CHECKED_QUERIES).sum()) == pytest.approx(hits, rel=0.1)

    if contender == OURS:
        call = partial(wk.radius_search, *data.resident(), 1 - least, "cosine")
        measure(work, OURS, call, check, wait=wk.synchronize)
        return
    queries, x = (each.to(PEERS[contender]) for each in (data.queries, data.x))

    def pairs():
        return [(band @ x.T >= least).nonzero() for band in queries.split(BAND)]

    measure(work, contender, pairs, check_peer, target=target, wait=torch.cuda.synchronize)
