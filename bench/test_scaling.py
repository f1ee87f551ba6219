"""Time and the card's memory at ten times the size of each benchmark."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np
import pytest
import torch

import wgpukernels as wk
from bench.fashion_mnist import images
from bench.test_hnsw import RECALL, K, recall, true_neighbours
from bench.timing import timed
from bench.vectors import manifold
from wgpukernels.runtime.device import current_device


@cache
def vectors():
    return manifold(10_000_000, 128, 0)


def at_peak(call):
    """Give the call's result, its time, and the most that the card's memory in use rose by."""
    torch.cuda.empty_cache()
    current_device().buffers.release_idle()  # or the call would start with memory in hand
    wk.synchronize()
    free = least_free = torch.cuda.mem_get_info()[0]
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(timed, call)
        while not running.done():
            least_free = min(least_free, torch.cuda.mem_get_info()[0])
            time.sleep(0.005)
    return *running.result(), free - min(least_free, torch.cuda.mem_get_info()[0])


def distances(scale):
    x = wk.to_device(np.tile(manifold(16_384, 768, 0), (scale, 1)))
    out = wk.cdist(x, x[:16_384], "cosine")
    return lambda: np.asarray(wk.cdist(x, x[:16_384], "cosine", out=out)[-1])[-1] < 1e-5


def nearest(scale):
    x = wk.to_device(vectors()[: scale * 1_000_000])
    return lambda: np.asarray(wk.knn(x[-10_000:], x, K).ids[-1])[0] == len(x) - 1


def best(scale):
    ramp = wk.to_device(np.random.default_rng(0).permutation(16_384 * scale)[:, None] + 1)
    scores = wk.dot_product(ramp[:16_384], ramp)
    return lambda: np.asarray(wk.topk(scores, 100)[1][-1])[0] == np.asarray(ramp).argmax()


def walks(scale):
    index, queries = wk.hnsw_build(vectors()[:1_000_000]), wk.to_device(vectors()[: scale * 10_000])
    return lambda: np.asarray(index.search(queries, K).ids[7])[0] == 7


def factors(scale):
    v = wk.to_device(np.tile(images("train"), (scale, 1)))
    return lambda: wk.nmf(v, 64, max_iter=50, tol=0).n_iter == 50


@pytest.mark.parametrize("job", [distances, nearest, best, walks, factors])
def test_ten_times_the_work(job):
    measured = []
    for scale in (1, 10):
        is_right = job(scale)
        assert is_right()
        measured.append((timed(is_right, 3)[1], at_peak(is_right)[2] / 2**20))
    (small, small_peak), (large, large_peak) = measured
    print(f"\n{job.__name__}: {small * 1e3:.1f} and {large * 1e3:.1f} ms, {large / small:.1f}x", end="; ")
    print(f"{small_peak:.0f} and {large_peak:.0f} MiB beyond the arguments")


def test_ten_times_the_graph():
    x, queries = vectors(), manifold(1000, 128, 1)
    truth, small = true_neighbours(queries, x), timed(partial(wk.hnsw_build, x[:1_000_000]), 3)[1]
    index, large, peak = at_peak(partial(wk.hnsw_build, x))
    found, data = recall(index.search(queries, K, ef=128).ids, truth), x.nbytes + len(x) * 32 * 4
    print(f"\n10M x 128: {large:.1f} s, {large / small:.1f}x the time for 1M (target 15x)")
    print(f"peak {peak / 2**30:.2f} GiB, {peak / data:.2f}x vectors and links (target 1.5x)")
    print(f"recall {found:.3f} at ef=128")
    assert found >= RECALL
