"""Exact search and selection beside PyTorch in float32, with the data on the card."""

from functools import cache, partial

import numpy as np
import pytest
import torch

import wgpukernels as wk
from bench.vectors import manifold
from wgpukernels.runtime.device import current_device

OURS = "wgpukernels"
CONTENDERS = [OURS, "PyTorch"]
WAIT = {OURS: wk.synchronize, "PyTorch": torch.cuda.synchronize}
CHECKED_QUERIES = 50

vectors = cache(manifold)


def on_host(array):
    return array.cpu().numpy() if isinstance(array, torch.Tensor) else np.asarray(array)


def torch_knn(queries, x, norms, k):
    """Bands of 2,000 queries keep the matrix to 8 GB."""
    parts = [torch.addmm(norms, band, x.T, alpha=-2).topk(k, largest=False) for band in queries.split(2000)]
    return [torch.cat(each) for each in zip(*parts, strict=True)]


@pytest.mark.parametrize("contender", CONTENDERS)
@pytest.mark.parametrize(("k", "target"), [(10, "3.5x"), (100, "1.3x")])
def test_many_queries(measure, contender, k, target):
    x, queries = vectors(1_000_000, 128, 0), vectors(10_000, 128, 1)
    rows, asked = torch.from_numpy(x).cuda(), torch.from_numpy(queries).cuda()
    truth = on_host(
        torch.cdist(asked[:CHECKED_QUERIES].double(), rows.double()).topk(k, largest=False).indices
    )
    if contender == OURS:
        call = partial(wk.knn, wk.to_device(queries), wk.to_device(x), k)
    else:
        call = partial(torch_knn, asked, rows, (rows * rows).sum(1), k)

    def check(found):
        assert (on_host(found[1])[:CHECKED_QUERIES] == truth).mean() > 0.99

    measure(f"knn 10,000 x 1M x 128, k={k}", contender, call, check, target=target, wait=WAIT[contender])


def test_many_queries_in_inexact_float16(measure):
    x, queries = (torch.from_numpy(vectors(*size)).cuda() for size in ((1_000_000, 128, 0), (10_000, 128, 1)))
    truth = torch.cdist(queries[:CHECKED_QUERIES].double(), x.double()).argmin(dim=1, keepdim=True)
    call = partial(torch_knn, queries.half(), x.half(), (x * x).sum(1).half(), 10)

    def check(found):
        assert (found[1][:CHECKED_QUERIES] == truth).any(dim=1).all()

    work = "knn 10,000 x 1M x 128, k=10"
    measure(work, "PyTorch float16", call, check, target="1x", wait=torch.cuda.synchronize)


@pytest.mark.parametrize("k", [10, 100])
def test_working_memory(k, monkeypatch):
    """A new pool shows every buffer that the call makes, whether or not they are alive at once."""
    queries, x = wk.to_device(vectors(10_000, 128, 1)), wk.to_device(vectors(1_000_000, 128, 0))
    device, sizes = current_device(), []
    create = device.handle.create_buffer
    device.buffers.release_idle()
    monkeypatch.setattr(device.handle, "create_buffer", lambda **kw: sizes.append(kw["size"]) or create(**kw))
    wk.knn(queries, x, k)
    print(f"\nknn 10,000 x 1M x 128, k={k}: {sum(sizes) / 2**20:.0f} MiB beyond the inputs")
    assert sum(sizes) <= 2**30


@pytest.mark.parametrize("contender", CONTENDERS)
def test_one_query(measure, contender):
    """From a NumPy query to NumPy results. PyTorch's rows are normalised beforehand."""
    x, query = vectors(500_000, 768, 0), vectors(1, 768, 1)[0]
    rows = torch.nn.functional.normalize(torch.from_numpy(x).cuda())
    truth = on_host((rows.double() @ torch.from_numpy(query).cuda().double()).topk(10).indices)

    def with_torch():
        return [on_host(each) for each in (rows @ torch.from_numpy(query).cuda()).topk(10)]

    call = with_torch
    if contender == OURS:
        index = wk.FlatIndex(768, "cosine")
        index.add(x)
        call = partial(index.search, query, 10)

    def check(found):
        np.testing.assert_array_equal(found[1], truth)

    measure("FlatIndex cosine 1 x 500,000 x 768, k=10, to host", contender, call, check, target="1x")


@pytest.mark.parametrize("contender", CONTENDERS)
@pytest.mark.parametrize(
    ("shape", "k", "target"), [((2**28,), 100, "2.5x"), ((4096, 65_536), 100, "2.5x"), ((2**20, 256), 10, "")]
)
def test_topk(measure, contender, shape, k, target):
    scores = torch.randn(shape, device="cuda", generator=torch.Generator("cuda").manual_seed(0))
    truth = on_host(scores.sort(descending=True).values[..., :k])
    call = partial(wk.topk, wk.to_device(on_host(scores))) if contender == OURS else scores.topk

    def check(found):
        np.testing.assert_array_equal(on_host(found[0]), truth)

    work = f"topk k={k} of {' x '.join(f'{side:,}' for side in shape)}"
    measure(work, contender, partial(call, k), check, target=target, wait=WAIT[contender])
