"""cdist and pdist beside PyTorch on CUDA and scikit-learn.

Run this with WGPUKERNELS_RUNTIME=dawn too, for the matrix units.
"""

from functools import cache, partial

import numpy as np
import pytest
import torch
from scipy.spatial import distance
from sklearn.metrics import pairwise_distances

import wgpukernels as wk
from bench.embeddings import MINILM, embeddings
from bench.fashion_mnist import images
from bench.vectors import manifold

OURS = "wgpukernels"
ROWS = 16_384


@cache
def operands(rows, dim):
    return np.random.default_rng(0).standard_normal((2, rows, dim), np.float32)


def on_cuda(array):
    return torch.from_numpy(array).cuda()


def on_host(array):
    return array.cpu().numpy() if isinstance(array, torch.Tensor) else np.asarray(array)


def torch_cosine(x, y):
    """In full float32: PyTorch leaves TF32 off by default."""
    return 1 - torch.nn.functional.normalize(x) @ torch.nn.functional.normalize(y).T


def check_rows(x, y, metric, result):
    for row in np.linspace(0, len(x) - 1, 6, dtype=int):
        expected = distance.cdist(x[row, None], y, metric)[0]
        np.testing.assert_allclose(
            on_host(result[int(row)]), expected, rtol=0 if metric == "cosine" else 2e-5, atol=2e-5
        )


def resident_race(measure, work, contender, x, y, metric, peer, target="", out=None):
    check = partial(check_rows, x, y, metric)
    if contender == OURS:
        call = partial(wk.cdist, wk.to_device(x), wk.to_device(y), metric, out=out)
        measure(work, contender, call, check, wait=wk.synchronize)
    else:
        call = partial(peer, on_cuda(x), on_cuda(y))
        measure(work, contender, call, check, wait=torch.cuda.synchronize, target=target)


@pytest.mark.parametrize("contender", [OURS, "PyTorch"])
@pytest.mark.parametrize(
    ("metric", "dim", "peer", "target"),
    [
        ("cosine", 128, torch_cosine, "1.0x"),
        ("cosine", 768, torch_cosine, "0.95x"),
        ("euclidean", 768, partial(torch.cdist, compute_mode="donot_use_mm_for_euclid_dist"), "25x"),
        ("cityblock", 768, partial(torch.cdist, p=1), "25x"),
    ],
    ids=["cosine128", "cosine768", "euclidean", "cityblock"],
)
def test_cdist(measure, metric, dim, peer, target, contender):
    work = f"cdist {metric}, {ROWS} x {ROWS} x {dim}"
    resident_race(measure, work, contender, *operands(ROWS, dim), metric, peer, target)


@pytest.mark.parametrize("contender", [OURS, "PyTorch"])
@pytest.mark.parametrize(
    ("name", "rows", "target"),
    [
        ("normal", lambda: operands(ROWS, 768), "0.88x"),
        ("clustered", lambda: np.split(manifold(2 * ROWS, 768, 0), 2), ""),
        ("Fashion-MNIST", lambda: np.split(images("train")[: 2 * ROWS].astype(np.float32), 2), ""),
    ],
    ids=["normal", "clustered", "Fashion-MNIST"],
)
def test_euclidean_beside_the_inexact_default(measure, name, rows, target, contender):
    """Our time depends on how many pairs cancel."""
    work = f"cdist euclidean beside a matmul, {ROWS} x {ROWS}, {name}"
    resident_race(measure, work, contender, *rows(), "euclidean", torch.cdist, target)


@pytest.mark.parametrize("contender", [OURS, "PyTorch"])
@pytest.mark.parametrize(
    ("metric", "peer", "target"),
    [("cosine", torch_cosine, "1.3x on Dawn"), ("euclidean", torch.cdist, "1.1x on Dawn")],
)
@pytest.mark.parametrize("dim", [384, 768])
def test_cdist_of_embeddings(measure, dim, metric, peer, target, contender):
    """A row of 768 values is two embeddings end to end."""
    x, y = np.array(embeddings(MINILM, 10**6, 10_000)[0].reshape(-1, dim)[: 2 * ROWS]).reshape(2, ROWS, dim)
    work = f"cdist {metric}, MiniLM {ROWS} x {ROWS} x {dim}"
    resident_race(measure, work, contender, x, y, metric, peer, target * (dim == 768))


@pytest.mark.parametrize("contender", [OURS, "PyTorch"])
@pytest.mark.parametrize("reuse_out", [False, True])
def test_cdist_fashion_mnist(measure, contender, reuse_out):
    """Its 2.2 GiB result is more than is kept for reuse, so without `out=` each call allocates."""
    x, y = images("t10k").astype(np.float32), images("train").astype(np.float32)
    work = "cdist cosine, Fashion-MNIST" + (", into out=" if reuse_out else "")
    out = wk.cdist(wk.to_device(x), y, "cosine") if reuse_out else None
    resident_race(measure, work, contender, x, y, "cosine", torch_cosine, out=out)


@pytest.mark.parametrize("contender", [OURS, "PyTorch"])
def test_pdist(measure, contender):
    x = operands(ROWS, 768)[0]

    def check(result):
        np.testing.assert_allclose(on_host(result[: ROWS - 1]), distance.cdist(x[:1], x[1:])[0], 2e-5)
        np.testing.assert_allclose(on_host(result[-300 * 299 // 2 :]), distance.pdist(x[-300:]), 2e-5)

    work = f"pdist euclidean, {ROWS} x 768"
    if contender == OURS:
        measure(work, contender, partial(wk.pdist, wk.to_device(x)), check, wait=wk.synchronize)
    else:
        measure(
            work,
            contender,
            partial(torch.pdist, on_cuda(x)),
            check,
            wait=torch.cuda.synchronize,
            target="15x",
        )


@pytest.mark.parametrize(
    ("contender", "cosine", "target"),
    [
        (OURS, partial(wk.cdist, metric="cosine"), ""),
        ("PyTorch", lambda x, y: on_host(torch_cosine(on_cuda(x), on_cuda(y))), "7x"),
        ("scikit-learn", partial(pairwise_distances, metric="cosine"), "8x"),
    ],
    ids=[OURS, "PyTorch", "scikit-learn"],
)
def test_numpy_to_numpy(measure, contender, cosine, target):
    x, y = operands(8192, 768)
    work = "cdist cosine, 8192 x 8192 x 768, NumPy to NumPy"
    measure(work, contender, partial(cosine, x, y), partial(check_rows, x, y, "cosine"), target=target)


@pytest.mark.parametrize(
    ("contender", "cdist", "target"),
    [
        (OURS, wk.cdist, ""),
        ("PyTorch", lambda x, y: on_host(torch.cdist(on_cuda(x), on_cuda(y))), "0.5 ms"),
        ("SciPy", distance.cdist, ""),
    ],
    ids=[OURS, "PyTorch", "SciPy"],
)
def test_a_small_call(measure, contender, cdist, target):
    x, y = operands(100, 32)
    work = "cdist euclidean, 100 x 100 x 32, NumPy to NumPy"
    measure(work, contender, partial(cdist, x, y), partial(check_rows, x, y, "euclidean"), target=target)
