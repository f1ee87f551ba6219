"""Checks of exact search and the indexes."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ... import (
    FlatIndex,
    HNSWIndex,
    Neighbors,
    hnsw_build,
    hnsw_search,
    knn,
    radius_search,
)
from ...index.codecs.base import Codec
from ...index.codecs.table import CODECS
from ...runtime.device import current_device
from ...runtime.host import Array
from ..fast_paths import (
    int8_prefiltered_ids,
    pruned_ids,
)
from ..samples import recall, sample_vectors
from .oracles import FORMULAS, Check, all_pairs, error_of, far_apart, points


def _hit_error(found: Neighbors, exact: Array) -> float:
    """Of the distances to the rows that were found, whether or not those are the nearest."""
    return error_of(found.distances, np.take_along_axis(exact, np.asarray(found.ids), axis=1))


def _neighbor_error(found: Neighbors, exact: Array) -> float:
    return max(error_of(found.distances, np.sort(exact)[:, : found.ids.shape[1]]), _hit_error(found, exact))


def _check_search(metric: str, allow: Array | None = None) -> float:
    """Give the largest distance error, or the share of true neighbours missed if that is too large."""
    vectors, queries = sample_vectors(1000, 36, seed=0), sample_vectors(40, 36, seed=1)
    vectors[-1] = vectors[0]
    exact = all_pairs(FORMULAS[metric], queries, vectors)
    if allow is not None:
        exact[:, ~np.isin(np.arange(len(vectors)), allow)] = np.inf
    index = hnsw_build(vectors, metric, M=8, ef_construction=40)
    distances, ids = map(np.asarray, hnsw_search(index, queries, 10, allow=allow))
    missed = 1 - recall(ids, exact)
    return missed if missed > 0.02 else error_of(distances, np.take_along_axis(exact, ids, axis=1))


def _check_small_addition() -> float:
    """Count the links that a saved graph would lose."""
    vectors = sample_vectors(320, 36, seed=2)
    index = hnsw_build(vectors[:300], M=8, ef_construction=40)
    for part in np.split(vectors[300:], 4):
        index.add(part)
    graph = index._contents
    pairs = zip(graph.layers(), graph.links.download(), strict=True)
    return int(sum(np.count_nonzero(kept != resident) for kept, resident in pairs))


def _check_knn(metric: str) -> float:
    queries, vectors = points(40, 10)[:, :36], points(3000, 11)[:, :36]
    return _neighbor_error(knn(queries, vectors, 10, metric), all_pairs(FORMULAS[metric], queries, vectors))


def _check_int8_prefilter(metric: str, *, units: bool = False) -> float:
    queries, vectors = points(40, 22)[:, :36], points(3000, 23)[:, :36]
    exact = all_pairs(FORMULAS[metric], queries, vectors)
    found = (
        int8_prefiltered_ids(queries, vectors, 3, metric, int8_prefilter=tiled, matrix_units=units)
        for tiled in (True, False)
    )
    return max(error_of(np.take_along_axis(exact, ids, axis=1), np.sort(exact)[:, :3]) for ids in found)


def _check_radius_search() -> float:
    """The larger radius gives so many hits that they are counted first."""
    queries, vectors = points(40, 12)[:, :9].round(), points(3000, 13)[:, :9].round()
    squares = all_pairs(FORMULAS["sqeuclidean"], queries, vectors)
    return max(
        error_of(
            np.diff(radius_search(queries[:n], vectors, radius)[0]), (squares[:n] <= radius**2).sum(axis=1)
        )
        for n in (1, 40)
        for radius in (1, 5)
    )


def _check_trees(x: Array) -> float:
    exact = all_pairs(FORMULAS["euclidean"], x[:40], x)
    ids, counts = pruned_ids(x[:40], x, 5)
    nearest = np.take_along_axis(exact, ids, axis=1)
    return error_of(nearest, np.sort(exact)[:, :5]) + error_of(counts, (exact <= 1).sum(axis=1))


def _check_filters() -> float:
    queries, vectors = points(3, 30)[:, :36], points(3000, 31)[:, :36]
    index, allow = FlatIndex(36), [range(50), range(700, 3000), None]
    index.add(vectors)
    exact = all_pairs(FORMULAS["euclidean"], queries, vectors)
    exact[0, 50:] = exact[1, :700] = np.inf
    return _neighbor_error(index.search(queries, 10, allow=allow), exact)


def _check_axes() -> float:
    """Give the largest relative error of estimates among and between two clouds that lie far apart."""
    first, second = points(100, 33) + 9, points(100, 32) + 9 * np.sign(points(1, 31))
    vectors, error = np.vstack([first, second]), 0.0
    exact = all_pairs(FORMULAS["euclidean"], vectors[::5] + 1, vectors)
    for kind in (FlatIndex, partial(HNSWIndex, M=8, ef_construction=40)):
        index = kind(vectors.shape[1], storage=np.int8)
        for cloud in (first, second):
            index.add(cloud)
        error = max(error, _hit_error(index.search(vectors[::5] + 1, 128), exact))
    return error


def _check_removal() -> float:
    """Give the share of true neighbours that a repaired graph misses."""
    vectors, queries = sample_vectors(500, 36, seed=0), sample_vectors(40, 36, seed=1)
    index = hnsw_build(vectors, M=8, ef_construction=40)
    index.remove(range(400, 500))
    return 1 - recall(
        np.asarray(index.search(queries, 10).ids), all_pairs(FORMULAS["euclidean"], queries, vectors[:400])
    )


def _check_flat_index(codec: Codec) -> float:
    queries, vectors = points(5, 14), points(300, 15)
    index = FlatIndex(vectors.shape[1], storage=codec.name)
    ids = index.add(vectors)
    index.compact()
    exact = all_pairs(FORMULAS["euclidean"], queries, index.get(ids))
    return _neighbor_error(index.search(queries, 10), exact)


def _check_estimates(codec: Codec) -> float:
    """Give the largest relative error of a flat index or a graph, times the number of a code's levels."""
    queries, vectors = points(40, 14), points(1500, 15)
    flat = FlatIndex(vectors.shape[1], storage=codec.name)
    flat.add(vectors)
    graph = hnsw_build(vectors[:300], storage=codec.name, M=8, ef_construction=40)
    exact = all_pairs(FORMULAS["euclidean"], queries, vectors)
    error = max(_hit_error(index.search(queries, 10), exact) for index in (flat, graph))
    return float(error * 2**codec.encoding.bits)


def _check_refining() -> float:
    queries, vectors = points(5, 14), points(300, 15)
    index = FlatIndex(vectors.shape[1], storage=np.int8, refine=np.float32)
    index.add(vectors)
    return _neighbor_error(index.search(queries, 10), all_pairs(FORMULAS["euclidean"], queries, vectors))


def _check_bits(metric: str) -> float:
    queries, vectors = points(40, 28) > 0, points(1500, 29) > 0
    exact, packed = all_pairs(FORMULAS[metric], queries, vectors), np.packbits(vectors, axis=1)
    found = knn(np.packbits(queries, axis=1), packed, 10, metric, packed=vectors.shape[1])
    walked = hnsw_build(vectors[:300], metric, M=8, ef_construction=40).search(queries, 3)
    return max(_neighbor_error(found, exact), _hit_error(walked, exact))


def _check_wide_search() -> float:
    x = far_apart(2000, 6)
    exact = all_pairs(FORMULAS["euclidean"], x[:40], x)
    walked = hnsw_build(x[:300], storage=np.float64, M=8).search(x[:40], 3)
    return max(_neighbor_error(knn(x[:40], x, 3), exact), _hit_error(walked, exact))


def checks() -> Iterator[Check]:
    for metric in ("cosine", "euclidean", "dot"):
        yield Check(f"hnsw build, search {metric}", partial(_check_search, metric))
    yield Check("hnsw_search, few allowed", partial(_check_search, "euclidean", np.arange(0, 1000, 50)))
    yield Check("hnsw add, copy on the host", _check_small_addition, 0)
    yield Check("hnsw remove, repair", _check_removal, 0.02)
    for metric in ("cosine", "euclidean", "dot"):
        yield Check(f"knn {metric}", partial(_check_knn, metric))
        yield Check(f"knn {metric}, by int8", partial(_check_int8_prefilter, metric))
    if current_device().limits.matrix_shapes:
        yield Check("knn, by matrix units", partial(_check_int8_prefilter, "euclidean", units=True))
    yield Check("radius_search", _check_radius_search, 0)
    yield Check("k-d trees", lambda: _check_trees(sample_vectors(1500, 3, seed=0)))
    for name, codec in CODECS.items():
        if codec.ENCODES_ON_HOST:
            yield Check(f"FlatIndex, {name}", partial(_check_flat_index, codec))
        else:
            yield Check(f"indexes, {name}", partial(_check_estimates, codec), 1)
    yield Check("FlatIndex, filtered", _check_filters)
    yield Check("indexes, int8 on two axes", _check_axes, 2.0**-8)
    yield Check("FlatIndex, refined", _check_refining)
    for metric in ("hamming", "jaccard"):
        yield Check(f"knn and hnsw of bits, {metric}", partial(_check_bits, metric))
    yield Check("knn and hnsw of float64", _check_wide_search)
    yield Check("k-d trees of float64", lambda: _check_trees(far_apart(500, 4)))
