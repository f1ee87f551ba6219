"""Questions about all pairs: neighbour graphs, near pairs, silhouettes, densities and MaxSim."""

from functools import partial

import numpy as np
import pytest
import torch
from sklearn import metrics

import wgpukernels as wk
from bench.embeddings import MINILM, embeddings
from bench.memory import device_peak
from bench.timing import steady, timed, timed_apart
from bench.vectors import manifold
from wgpukernels.integrations.sklearn import silhouette_score

OURS = "wgpukernels"
DOCUMENTS, TOKENS, QUERY_ROWS, TOKEN_DIM = 50_000, 100, 32, 128


def text_rows(count):
    return np.array(embeddings(MINILM, 10**6, 10_000)[0][:count])


def peer_seconds(call, wait=torch.cuda.synchronize):
    return steady(lambda: (call(), wait()), warm_up=0.4)


def test_knn_graph(report):
    x, work = text_rows(10**6), "knn_graph(exact=False), MiniLM 1M x 384, k=15, NumPy"
    for exact in (True, False):
        wk.knn_graph(x[:300_000], 15, "cosine", exact=exact)
    truth, seconds = timed(partial(wk.knn_graph, x, 15, "cosine"))
    report(work, "our exact graph", seconds, "3.5x")
    found, seconds = timed(partial(wk.knn_graph, x, 15, "cosine", exact=False), 3)
    report(work, OURS, seconds)
    recall = (found.ids[:, :, None] == truth.ids[:, None]).any(axis=1).mean()
    print(f"\n| {work} | recall {recall:.4f} |")
    assert recall >= 0.98


def test_pairs_within(measure, report):
    """The radius gives a row about ten others."""
    x = wk.to_device(text_rows(300_000))
    radius = float(np.sort(wk.knn(x[:1000], x, 300, "cosine").distances, axis=None)[11_000])
    work, search = "pairs_within, MiniLM 300,000 x 384", partial(wk.radius_search, x, x, radius, "cosine")
    report(work, "our radius_search", peer_seconds(search, wk.synchronize), "1.6x")

    def check(pairs):
        assert 2 * len(pairs.i) + len(x) == pytest.approx(len(search()[1]), rel=1e-4)

    measure(work, OURS, partial(wk.pairs_within, x, radius, "cosine"), check, wait=wk.synchronize)


def test_silhouette_score(measure, report):
    x, work = text_rows(50_000), "silhouette_score, MiniLM 50,000 x 384, 50 clusters, NumPy"
    labels = wk.kmeans(x, 50).labels
    expected, seconds = timed_apart(partial(metrics.silhouette_score, x, labels))
    report(work, "scikit-learn", seconds, "150x")

    def check(score):
        assert score == pytest.approx(expected, abs=1e-6)

    measure(work, OURS, partial(silhouette_score, x, labels), check)


def gaussian_logsumexp(x, h=0.1):
    return wk.cdist_reduce(x, x, "sqeuclidean", reduce="logsumexp", apply="-d / h", params={"h": h})


def test_logsumexp(measure, report):
    """PyTorch takes blocks of 4,000 rows. Expanding the squares by hand saves it some passes over them."""
    x, h = np.random.default_rng(0).standard_normal((200_000, 3), np.float32), 0.1
    rows, work = torch.from_numpy(x).cuda(), "Gaussian logsumexp, 200,000 x 200,000 x 3"
    truth = (torch.cdist(rows[:100].double(), rows.double()).square() / -h).logsumexp(1).cpu().numpy()

    def with_torch():
        norms = rows.square().sum(1) / -h
        blocks = [torch.addmm(norms, block, rows.T, alpha=2 / h).logsumexp(1) for block in rows.split(4000)]
        return torch.cat(blocks) + norms

    def with_cdist():
        return torch.cat(
            [(torch.cdist(block, rows).square() / -h).logsumexp(1) for block in rows.split(4000)]
        )

    def check(found, allowed=1e-5):
        np.testing.assert_allclose(found[:100], truth, 0, allowed)

    for peer, call in (("PyTorch, by cdist", with_cdist), ("PyTorch, by addmm", with_torch)):
        check(call().cpu(), 1e-3)
        report(work, peer, peer_seconds(call), "25x")
    measure(work, OURS, partial(gaussian_logsumexp, wk.to_device(x), h), check, wait=wk.synchronize)


@pytest.mark.parametrize(("count", "target"), [(1, "1x"), (16, "1.3x")])
def test_maxsim(measure, report, count, target):
    draw = partial(torch.randn, device="cuda", generator=torch.Generator("cuda").manual_seed(0))
    tokens, queries = draw(DOCUMENTS * TOKENS, TOKEN_DIM), draw(count * QUERY_ROWS, TOKEN_DIM)
    work = f"maxsim, {count} queries of 32, 50,000 documents of 100 x 128"

    def with_torch():
        return (tokens @ queries.T).view(DOCUMENTS, TOKENS, count, QUERY_ROWS).amax(1).sum(2).T

    def check(found):
        np.testing.assert_allclose(found, with_torch().cpu(), 1e-5)

    def with_einsum():
        operands = queries.view(count, QUERY_ROWS, -1), tokens.view(DOCUMENTS, TOKENS, -1)
        return torch.einsum("qtd,nkd->qntk", *operands).amax(3).sum(2)

    for peer, call in (("PyTorch, by einsum", with_einsum), ("PyTorch, by matmul", with_torch)):
        check(call().cpu())
        report(work, peer, peer_seconds(call), target)
    asked = queries.view(count, QUERY_ROWS, TOKEN_DIM).cpu().numpy()
    call = partial(wk.maxsim, asked, wk.to_device(tokens.cpu()), np.full(DOCUMENTS, TOKENS))
    measure(work, OURS, call, check, wait=wk.synchronize)


CALLS = {
    "knn_graph": lambda x: wk.knn_graph(x, 15),
    "knn_graph(exact=False)": lambda x: wk.knn_graph(x, 15, exact=False),
    "pairs_within": lambda x: wk.pairs_within(x, 1),
    "silhouette_samples": lambda x: wk.silhouette_samples(x, np.arange(len(x)) % 50),
    "cdist_reduce": gaussian_logsumexp,
    "maxsim": lambda x: wk.maxsim(x[:32], x, np.full(len(x) // TOKENS, TOKENS)),
}


@pytest.mark.parametrize("name", CALLS)
def test_device_memory_grows_at_most_as_the_rows(name):
    peaks = [
        device_peak(partial(CALLS[name], wk.to_device(manifold(rows, 64, 0)))) for rows in (10**5, 10**6)
    ]
    print(f"\n| {name} | {peaks[0] / 2**20:.0f} MiB | {peaks[1] / 2**20:.0f} MiB |")
    assert peaks[1] <= 10 * peaks[0]
