"""Ten times the job takes about ten times the work and memory. `bench/test_scaling.py` times the same."""

import gc
import tracemalloc
from functools import partial

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import QUICK, gaussian
from wgpukernels.runtime.memory.buffers import BufferPool
from wgpukernels.runtime.submit.launcher import Batch

X = gaussian(40_000, 16)
# Sorting, and a graph's deeper layers, add a logarithm.
MOST_GROWTH = 15

JOBS = {
    "cdist": lambda n: partial(wk.cdist, X[:n], X[:100]),
    "pdist": lambda n: partial(wk.pdist, X[: round(n**0.5) * 8]),
    "knn, more rows": lambda n: partial(wk.knn, X[:100], X[:n], 5),
    "knn, more queries": lambda n: partial(wk.knn, X[: n // 8], X[:2000], 5),
    "radius_search": lambda n: partial(wk.radius_search, X[: n // 8], X[:2000], 3),
    "topk": lambda n: partial(wk.topk, X[:n].ravel(), 100),
    "sum": lambda n: partial(wk.sum, X[:n]),
    "nmf": lambda n: partial(wk.nmf, np.abs(X[:n]), 4, max_iter=2),
    "hnsw_build": lambda n: partial(wk.hnsw_build, X[: n // 8], **QUICK),
    "hnsw_search": lambda n: partial(wk.hnsw_build(X[:300], **QUICK).search, X[: n // 10], 5, ef=10),
}
STREAMED = ["cdist", "knn, more rows", "topk", "sum"]


def costs(call, device):
    """Give a call's dispatches and workgroups, and its peaks of device and host memory."""
    pool, launch, take = device.buffers, Batch.launch, BufferPool.take
    groups, in_use = [], [0]

    def counted_launch(batch, kernel, buffers, **arguments):
        groups.append(arguments["groups"])
        return launch(batch, kernel, buffers, **arguments)

    def counted_take(*arguments, **options):
        buffer = take(*arguments, **options)
        in_use[0] = max(in_use[0], pool.used_bytes - held)
        return buffer

    call()  # compiles
    gc.collect()
    held = pool.used_bytes
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Batch, "launch", counted_launch)
        patch.setattr(BufferPool, "take", counted_take)
        tracemalloc.start()
        try:
            call()
            host = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    return np.array([len(groups), sum(groups), in_use[0], host])


@pytest.mark.parametrize("name", JOBS)
@pytest.mark.slow
def test_costs_grow_as_the_job_does(tiny, name):
    """The small bindings put both sizes past one chunk, as the benchmarks' sizes are on a card."""
    small, large = (costs(JOBS[name](rows), tiny) for rows in (4000, 40_000))
    assert (large <= MOST_GROWTH * small).all(), large / small
    if name in STREAMED:
        assert large[2] <= 2 * small[2]
