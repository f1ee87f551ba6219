"""The `demo` command."""

import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from .. import cdist, hnsw_build, hnsw_search, similarity_scores
from ..runtime.device import current_device
from .samples import recall, sample_vectors

_ROWS, _QUERIES, _DIM, _K = 2000, 250, 128, 10

Result = TypeVar("Result")


def _timed(call: Callable[[], Result], warm_up: Callable[[], Result] | None = None) -> tuple[Result, float]:
    (warm_up or call)()  # compiles the kernels
    start = time.perf_counter()
    return call(), (time.perf_counter() - start) * 1000


def demo() -> int:
    """Run cdist, hnsw_build and hnsw_search on sample vectors, and check the results."""
    device = current_device().info
    print(f"Running on {device.name} ({device.backend})")
    if device.kind == "CPU":
        print("This adapter is a software renderer: the results hold, but the times say nothing about a GPU.")
    vectors, queries = sample_vectors(_ROWS, _DIM, seed=0), sample_vectors(_QUERIES, _DIM, seed=1)
    exact = 1 - queries.astype(np.float64) @ vectors.astype(np.float64).T

    distances, elapsed = _timed(lambda: cdist(queries, vectors, metric="cosine"))
    error = np.abs(np.asarray(distances) - exact).max()
    print(f"\ncdist, cosine, {_QUERIES} x {_ROWS} x {_DIM}: {elapsed:.1f} ms")
    print(f"  largest error against float64: {error:.1e}")

    build = partial(hnsw_build, metric="cosine", ef_construction=64)
    index, elapsed = _timed(partial(build, vectors), partial(build, vectors[:100]))
    print(f"\nhnsw_build, {_ROWS} x {_DIM}: {elapsed:.1f} ms")
    found, elapsed = _timed(lambda: hnsw_search(index, queries, _K))
    ids = np.asarray(found.ids)
    found_share = recall(ids, exact)
    scores = np.asarray(similarity_scores(found.distances, "cosine"))
    print(f"hnsw_search, {_QUERIES} queries: {elapsed:.1f} ms")
    print(f"  recall@{_K} against float64: {found_share:.3f}")
    best = ", ".join(f"row {row} ({score:.3f})" for row, score in zip(ids[0, :3], scores[0, :3], strict=True))
    print(f"  most similar to query 0: {best}")
    return 0 if error <= 1e-5 and found_share >= 0.95 else 1
