"""The calls that `tune` times, sized for a device. Each can tell whether its answer is right."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from .. import DeviceArray, Neighbors, cdist, hnsw_build, knn, similarity_scores, to_device, topk
from ..runtime.host import Array
from ..runtime.limits import Limits, round_up
from .samples import recall, sample_vectors

_K = 10
_SHORT_DIM, _LONG_DIM = 128, 768
_CHECKED_ROWS = 4
_TOLERANCE = 1e-4
_LEAST_RECALL = 0.8


class Workload(NamedTuple):
    name: str
    call: Callable[[], Any]
    is_right: Callable[[Any], bool]
    terms: int = 0
    fixed: tuple[tuple[str, Any], ...] = ()  # fields that replace those of each tuning that is timed

    def fixing(self, **fields: Any) -> "Workload":
        return self._replace(fixed=tuple(fields.items()))


def _exact(a: Array, b: Array, metric: str) -> Array:
    """The rows have norm 1."""
    if metric == "canberra":
        return np.array([(np.abs(row - b) / (np.abs(row) + np.abs(b))).sum(1, np.float64) for row in a])
    cosine = 1 - np.einsum("id,jd->ij", a, b, dtype=np.float64)
    return np.asarray(cosine if metric == "cosine" else np.sqrt(2 * np.abs(cosine)))


def _directions(rows: int, dim: int, seed: int) -> Array:
    """Few of their pairs are near, so a Euclidean matrix can use products."""
    x = np.random.default_rng(seed).standard_normal((rows, dim), np.float32)
    return np.asarray(x / np.linalg.norm(x, axis=1, keepdims=True))


def _spread(rows: int) -> Array:
    return np.linspace(0, rows - 1, _CHECKED_ROWS).astype(int)


def _close(got: Any, expected: Array) -> bool:
    return bool(np.allclose(np.asarray(got), expected, rtol=_TOLERANCE, atol=_TOLERANCE))


def round_trip_workload() -> Workload:
    return Workload(
        "round trip", partial(similarity_scores, [0.25], "cosine"), lambda got: _close(got, np.array(0.75))
    )


class Workloads:
    """Each takes roughly `terms` terms, as far as memory allows."""

    def __init__(self, terms: float, limits: Limits) -> None:
        self._terms = terms
        self._words = limits.chunk_words

    def _rows(self, wanted: float, least: int, most: int) -> int:
        return round_up(int(min(max(wanted, least), most)), 128)

    def matrix(self, metric: str, cost: int = 1) -> Workload:
        dim = _LONG_DIM
        rows = self._rows(math.sqrt(self._terms / dim / cost), 256, math.isqrt(self._words))
        a, b = (_directions(rows, dim, seed) for seed in (0, 1))
        checked = _spread(rows)
        expected = _exact(a[checked], b, metric)
        call = partial(cdist, to_device(a), to_device(b), metric)
        return Workload(
            f"cdist {metric}", call, lambda got: _close(got[checked], expected), rows * rows * dim
        )

    @cached_property
    def _store(self) -> tuple[Array, DeviceArray]:
        rows = self._rows(self._terms / _SHORT_DIM / 1024, 16_384, self._words // _SHORT_DIM)
        vectors = sample_vectors(rows, _SHORT_DIM, 2)
        return vectors, to_device(vectors)

    def search(self, name: str, *batches: int) -> Workload:
        """With no `batches`, one large batch of queries."""
        vectors, store = self._store
        sizes = batches or (self._rows(self._terms / vectors.size, 256, 4096),)
        queries = sample_vectors(max(sizes), _SHORT_DIM, 3)
        resident, exact = to_device(queries), _exact(queries[:_CHECKED_ROWS], vectors, "euclidean")
        nearest = np.sort(exact)[:, :_K]

        def is_right(found: Neighbors) -> bool:
            distances, ids = (np.asarray(each)[:_CHECKED_ROWS] for each in found)
            named = np.take_along_axis(exact[: len(ids)], ids % len(vectors), 1)
            return _close(distances, nearest[: len(ids)]) and _close(distances, named)

        return Workload(
            name,
            lambda: [knn(resident[:size], store, _K, progress=False) for size in sizes],
            lambda results: all(map(is_right, results)),
        )

    def selection(self) -> Workload:
        vectors, _ = self._store
        scores = to_device(vectors.reshape(-1))
        best = np.sort(np.partition(vectors.reshape(-1), -10 * _K)[-10 * _K :])[::-1]
        return Workload(
            "topk",
            lambda: [topk(scores, k)[0] for k in (_K, 10 * _K)],
            lambda results: all(_close(values, best[: len(values)]) for values in results),
        )

    def graph_search(self) -> Workload:
        short, long = (self._graph_search(dim) for dim in (_SHORT_DIM, _LONG_DIM))
        return Workload(
            short.name,
            lambda: (short.call(), long.call()),
            lambda found: short.is_right(found[0]) and long.is_right(found[1]),
        )

    def _graph_search(self, dim: int) -> Workload:
        rows = self._rows(self._terms / dim / 4096, 128, self._words // dim)
        vectors, queries = sample_vectors(rows, dim, 4), sample_vectors(min(rows // 4, 2**22 // dim), dim, 5)
        index = hnsw_build(vectors, ef_construction=64, progress=False)
        exact = _exact(queries[:_CHECKED_ROWS], vectors, "euclidean")

        def is_right(found: Neighbors) -> bool:
            distances, ids = (np.asarray(each)[:_CHECKED_ROWS] for each in found)
            named = np.take_along_axis(exact, ids % rows, 1)
            return recall(ids, exact) >= _LEAST_RECALL and _close(distances, named)

        return Workload(
            "hnsw_search", partial(index.search, to_device(queries), _K, progress=False), is_right
        )
