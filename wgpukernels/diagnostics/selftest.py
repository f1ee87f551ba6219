"""The `selftest` command: every kernel against float64 NumPy, on this machine's GPU."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import (
    DeviceError,
    FlatIndex,
    Kernel,
    Metric,
    Neighbors,
    cdist,
    cosine_similarity,
    empty,
    filter_by_similarity,
    hnsw_build,
    hnsw_search,
    kmeans,
    knn,
    nmf,
    normalize,
    pdist,
    radius_search,
    similarity_scores,
    squareform,
    to_device,
    topk,
)
from ..index.codecs import CODECS, Codec
from ..inputs.sparse import SparseMatrix
from ..reduction import functions as reductions
from ..runtime.host import Array
from .fast_paths import (
    expanded_distances,
    int8_prefiltered_ids,
    int8_shortlisted_labels,
    pruned_ids,
    rounded_first_distances,
)
from .info import info
from .samples import recall, sample_vectors

_TOLERANCE = 1e-5
_DOUBLING = """
var<storage, read> x: array<f32>;
var<storage, read_write> y: array<f32>;
@compute @workgroup_size(1) fn main(@builtin(workgroup_id) id: vec3u) { y[id.x] = 2.0 * x[id.x]; }
"""


def _cosine(a: Array, b: Array) -> Any:
    return 1 - (a * b).sum(-1) / np.sqrt((a * a).sum(-1) * (b * b).sum(-1))


def _minkowski(p: float, a: Array, b: Array) -> Any:
    return np.linalg.norm(a - b, p, axis=-1)


def _jensen_shannon(a: Array, b: Array) -> Any:
    p, q = (np.maximum(rows / rows.sum(-1, keepdims=True), 1e-300) for rows in (a, b))
    return np.sqrt((p * np.log(2 * p / (p + q)) + q * np.log(2 * q / (p + q))).sum(-1) / 2)


_FORMULAS: dict[str, Callable[[Array, Array], Any]] = {
    "euclidean": partial(_minkowski, 2),
    "sqeuclidean": lambda a, b: ((a - b) ** 2).sum(-1),
    "cityblock": partial(_minkowski, 1),
    "chebyshev": partial(_minkowski, np.inf),
    "cosine": _cosine,
    "correlation": lambda a, b: _cosine(a - a.mean(-1, keepdims=True), b - b.mean(-1, keepdims=True)),
    "hamming": lambda a, b: (a != b).mean(-1),
    "jaccard": lambda a, b: ((a != 0) ^ (b != 0)).sum(-1) / ((a != 0) | (b != 0)).sum(-1),
    "dot": lambda a, b: -(a * b).sum(-1),
    "braycurtis": lambda a, b: np.abs(a - b).sum(-1) / np.abs(a + b).sum(-1),
    "canberra": lambda a, b: (np.abs(a - b) / np.maximum(np.abs(a) + np.abs(b), 1e-300)).sum(-1),
    "jensenshannon": _jensen_shannon,
}


class _Check(NamedTuple):
    name: str
    measure: Callable[[], float]
    limit: float = _TOLERANCE


def _points(rows: int, seed: int, scale: float = 1.0) -> Array:
    """Sizes that end inside a tile, with zeros for the equality metrics."""
    return (np.maximum(np.random.default_rng(seed).standard_normal((rows, 203)), 0) * scale).astype(
        np.float32
    )


def _all_pairs(formula: Callable[[Array, Array], Any], a: Array, b: Array) -> Array:
    return np.asarray(formula(a.astype(np.float64)[:, None], b.astype(np.float64)[None]))


def _error(got: Any, expected: Array, floor: float = 1.0) -> float:
    """Relative above `floor`, and absolute below it."""
    return float((np.abs(np.asarray(got) - expected) / np.maximum(np.abs(expected), floor)).max())


def _check_cdist(metric: str, scale: float = 1.0, **options: Any) -> float:
    a, b = _points(70, 0, scale), _points(131, 1, scale)
    formula = partial(_minkowski, options["p"]) if options else _FORMULAS[metric]
    return _error(cdist(a, b, metric, **options), _all_pairs(formula, a, b), min(scale, scale**2))


def _check_weights() -> float:
    a, b, weights = _points(70, 0), _points(131, 1), _points(1, 2)[0]
    expected = _all_pairs(lambda a, b: np.sqrt((weights * (a - b) ** 2).sum(-1)), a, b)
    return _error(cdist(a, b, w=weights), expected)


def _check_pdist() -> float:
    x = _points(150, 2)
    return _error(pdist(x), _all_pairs(_FORMULAS["euclidean"], x, x)[np.triu_indices(len(x), 1)])


def _check_expansion() -> float:
    x = np.random.default_rng(21).standard_normal((150, 259), np.float32) + 100
    x[100:] = x[:50] + np.float32(0.01)
    return _error(expanded_distances(x), _all_pairs(_FORMULAS["euclidean"], x, x), 1e-3)


def _check_special_values() -> float:
    x = np.array([[0, 0], [np.nan, 1], [np.inf, 1], [3, 4]], np.float32)
    expected: dict[str, list[float]] = {
        "euclidean": [5, np.nan, np.inf, 0],
        "chebyshev": [4, 3, np.inf, 0],
        "cosine": [np.nan, np.nan, np.nan, 0],
        "hamming": [1, 1, 1, 0],
    }
    return sum(
        not np.allclose(cdist(x[3:], x, metric), row, atol=_TOLERANCE, equal_nan=True)
        for metric, row in expected.items()
    )


def _check_squareform() -> float:
    upper = np.triu(_points(203, 3), 1)
    square, condensed = upper + upper.T, upper[np.triu_indices(203, 1)]
    return _error(squareform(condensed), square) + _error(squareform(to_device(square)), condensed)


def _check_search(metric: str, allow: Array | None = None) -> float:
    """Give the largest distance error, or the share of true neighbours missed if that is too large."""
    vectors, queries = sample_vectors(1000, 36, seed=0), sample_vectors(40, 36, seed=1)
    vectors[-1] = vectors[0]
    exact = _all_pairs(_FORMULAS[metric], queries, vectors)
    if allow is not None:
        exact[:, ~np.isin(np.arange(len(vectors)), allow)] = np.inf
    index = hnsw_build(vectors, metric, M=8, ef_construction=40)
    distances, ids = map(np.asarray, hnsw_search(index, queries, 10, allow=allow))
    missed = 1 - recall(ids, exact)
    return missed if missed > 0.02 else _error(distances, np.take_along_axis(exact, ids, axis=1))


def _check_small_addition() -> float:
    """Count the links that a saved graph would lose."""
    vectors = sample_vectors(320, 36, seed=2)
    index = hnsw_build(vectors[:300], M=8, ef_construction=40)
    for part in np.split(vectors[300:], 4):
        index.add(part)
    graph = index._contents
    pairs = zip(graph.layers(), graph.links.download(), strict=True)
    return int(sum(np.count_nonzero(kept != resident) for kept, resident in pairs))


def _check_scores() -> float:
    d = _points(20, 4).astype(np.float64)
    expected = {"cosine": 1 - d, "euclidean": 1 / (1 + d), "dot": (1 - d) / 2}
    return max(_error(similarity_scores(d, metric), scores) for metric, scores in expected.items())


def _check_cosine_similarity() -> float:
    queries, vectors, dims = _points(3, 5)[:, :200], _points(300, 6), 200 + np.arange(300) % 2
    expected = np.where(dims == 200, 1 - _all_pairs(_cosine, queries, vectors[:, :200]), -2)
    return _error(cosine_similarity(queries, vectors, dims=dims, invalid=-2), expected)


def _check_normalize() -> float:
    x = _points(70, 7)
    return _error(normalize(x), x / np.linalg.norm(x.astype(np.float64), axis=1, keepdims=True))


def _check_topk(k: int) -> float:
    scores = _points(200, 8).reshape(2, -1).round(1)
    return _error(topk(scores, k)[1], np.argsort(-scores, kind="stable")[:, :k])


def _check_filter() -> float:
    scores = _points(200, 9).ravel()
    return not np.array_equal(filter_by_similarity(scores, 1), np.flatnonzero(scores >= 1))


def _hit_error(found: Neighbors, exact: Array) -> float:
    """Of the distances to the rows that were found, whether or not those are the nearest."""
    return _error(found.distances, np.take_along_axis(exact, np.asarray(found.ids), axis=1))


def _neighbor_error(found: Neighbors, exact: Array) -> float:
    return max(_error(found.distances, np.sort(exact)[:, : found.ids.shape[1]]), _hit_error(found, exact))


def _check_knn(metric: str) -> float:
    queries, vectors = _points(40, 10)[:, :36], _points(3000, 11)[:, :36]
    return _neighbor_error(knn(queries, vectors, 10, metric), _all_pairs(_FORMULAS[metric], queries, vectors))


def _check_int8_prefilter(metric: str) -> float:
    queries, vectors = _points(40, 22)[:, :36], _points(3000, 23)[:, :36]
    exact = _all_pairs(_FORMULAS[metric], queries, vectors)
    found = (int8_prefiltered_ids(queries, vectors, 3, metric, few=few) for few in (False, True))
    return max(_error(np.take_along_axis(exact, ids, axis=1), np.sort(exact)[:, :3]) for ids in found)


def _check_radius_search() -> float:
    """The larger radius gives so many hits that they are counted first."""
    queries, vectors = _points(40, 12)[:, :9].round(), _points(3000, 13)[:, :9].round()
    squares = _all_pairs(_FORMULAS["sqeuclidean"], queries, vectors)
    return max(
        _error(
            np.diff(radius_search(queries[:n], vectors, radius)[0]), (squares[:n] <= radius**2).sum(axis=1)
        )
        for n in (1, 40)
        for radius in (1, 5)
    )


def _check_trees(x: Array) -> float:
    exact = _all_pairs(_FORMULAS["euclidean"], x[:40], x)
    ids, counts = pruned_ids(x[:40], x, 5)
    nearest = np.take_along_axis(exact, ids, axis=1)
    return _error(nearest, np.sort(exact)[:, :5]) + _error(counts, (exact <= 1).sum(axis=1))


def _check_haversine() -> float:
    """Neighbours on a meridian are as far apart as their latitudes."""
    latitudes = np.append(0.9 + 10.0 ** -np.arange(1, 10), [-np.pi / 2, 0.9, np.pi / 2])
    places = np.column_stack([latitudes, np.full(len(latitudes), 2.0)])
    return _error(cdist(places, places, "haversine"), np.abs(latitudes[:, None] - latitudes), 1e-9)


def _check_filters() -> float:
    queries, vectors = _points(3, 30)[:, :36], _points(3000, 31)[:, :36]
    index, allow = FlatIndex(36), [range(50), range(700, 3000), None]
    index.add(vectors)
    exact = _all_pairs(_FORMULAS["euclidean"], queries, vectors)
    exact[0, 50:] = exact[1, :700] = np.inf
    return _neighbor_error(index.search(queries, 10, allow=allow), exact)


def _check_decoding() -> float:
    queries, index = _points(3, 32), FlatIndex(203, storage=np.int8)
    index.add(_points(100, 33))
    exact = _all_pairs(_FORMULAS["euclidean"], queries, index.get(index.ids))
    return _error(index.radius_search(queries, np.inf)[1], np.sort(exact).ravel())


def _check_removal() -> float:
    """Give the share of true neighbours that a repaired graph misses."""
    vectors, queries = sample_vectors(500, 36, seed=0), sample_vectors(40, 36, seed=1)
    index = hnsw_build(vectors, M=8, ef_construction=40)
    index.remove(range(400, 500))
    return 1 - recall(
        np.asarray(index.search(queries, 10).ids), _all_pairs(_FORMULAS["euclidean"], queries, vectors[:400])
    )


def _check_flat_index(codec: Codec) -> float:
    queries, vectors = _points(5, 14), _points(300, 15)
    index = FlatIndex(vectors.shape[1], storage=codec.name)
    index.add(vectors)
    index.compact()
    exact = _all_pairs(_FORMULAS["euclidean"], queries, codec.rounded(vectors))
    return _neighbor_error(index.search(queries, 10), exact)


def _check_estimates(codec: Codec) -> float:
    """Give the largest relative error of a flat index or a graph, times the number of a code's levels."""
    queries, vectors = _points(40, 14), _points(1500, 15)
    flat = FlatIndex(vectors.shape[1], storage=codec.name)
    flat.add(vectors)
    graph = hnsw_build(vectors[:300], storage=codec.name, M=8, ef_construction=40)
    exact = _all_pairs(_FORMULAS["euclidean"], queries, vectors)
    error = max(_hit_error(index.search(queries, 10), exact) for index in (flat, graph))
    return float(error * 2**codec.encoding.bits)


def _check_refining() -> float:
    queries, vectors = _points(5, 14), _points(300, 15)
    index = FlatIndex(vectors.shape[1], storage=np.int8, refine=np.float32)
    index.add(vectors)
    return _neighbor_error(index.search(queries, 10), _all_pairs(_FORMULAS["euclidean"], queries, vectors))


def _check_bits(metric: str) -> float:
    queries, vectors = _points(40, 28) > 0, _points(1500, 29) > 0
    exact, packed = _all_pairs(_FORMULAS[metric], queries, vectors), np.packbits(vectors, axis=1)
    found = knn(np.packbits(queries, axis=1), packed, 10, metric, packed=vectors.shape[1])
    walked = hnsw_build(vectors[:300], metric, M=8, ef_construction=40).search(queries, 3)
    return max(_neighbor_error(found, exact), _hit_error(walked, exact))


def _check_reductions() -> float:
    a, b = (_points(200, seed).astype(np.float64) + 1 for seed in (16, 17))
    pairs = [
        (reductions.sum(a), a.sum()),
        (reductions.min(a), a.min()),
        (reductions.max(a), a.max()),
        (reductions.frobenius_norm(a), np.linalg.norm(a)),
        (reductions.max_abs_diff(a, b), np.abs(a - b).max()),
        (reductions.reconstruction_error(a, b), ((a - b) ** 2).sum()),
        (reductions.kl_divergence(a, b), (a * np.log(a / b) - a + b).sum()),
    ]
    return _error(*np.array(pairs).T)


class _Sparse(SparseMatrix):
    """It needs no SciPy."""

    def transposed(self) -> SparseMatrix:
        dense = np.zeros(self.shape, self.values.dtype)
        dense[np.repeat(np.arange(self.count), np.diff(self.starts)), self.columns] = self.values
        return SparseMatrix.of_dense(self.name, dense.T)


def _sparse(dense: Array) -> Any:
    return _Sparse.of_dense("x", dense)


def _check_sparse(metric: str) -> float:
    """Half of the queries nearly repeat a row."""
    x = _points(131, 38).astype(np.float64)
    queries = np.vstack([_points(70, 39), x[:70] * (1 + 1e-6)])
    exact = _all_pairs(_FORMULAS[metric], queries, x)
    radius = np.median(exact) / 100
    counts = np.diff(radius_search(_sparse(queries), _sparse(x), radius, metric)[0])
    floor = 1 if metric == "cosine" else 1e-9
    return _error(cdist(_sparse(queries), _sparse(x), metric), exact, floor) + _error(
        counts, (exact <= radius).sum(1)
    )


def _check_user_code() -> float:
    a, b, doubled = _points(70, 0), _points(131, 1), empty(203)
    found = cdist(a, b, Metric("a - s * b - 9.0", combine="max", params={"s": 2}))
    Kernel(_DOUBLING)(203, x=to_device(a)[1], y=doubled)
    return _error(found, _all_pairs(lambda a, b: (a - 2 * b - 9).max(-1), a, b)) + _error(doubled, 2 * a[1])


def _check_descent() -> float:
    """One sweep over W."""
    v, h = _points(150, 18).astype(np.float64), _points(9, 20).astype(np.float64)
    w = np.zeros((150, 9))
    for part, row in enumerate(h):
        w[:, part] = np.maximum((v - w @ h) @ row / (row @ row), 0)
    return _error(nmf(v, 9, solver="cd", h=h, max_iter=1).w, w)


def _check_nmf(loss: str, form: Callable[[Array], Any]) -> float:
    """One iteration."""
    v, w, h = _points(150, 18).astype(np.float64), _points(150, 19)[:, :9] + 1.0, _points(9, 20) + 1.0
    fit = nmf(form(v), 9, loss=loss, max_iter=1, init=(w, h))
    if loss == "kl":
        w = w * ((v / (w @ h)) @ h.T) / h.sum(axis=1)
        h = h * (w.T @ (v / (w @ h))) / w.sum(axis=0)[:, None]
    else:
        w = w * (v @ h.T) / (w @ h @ h.T)
        h = h * (w.T @ v) / (w.T @ w @ h)
    return max(_error(fit.w, w, 1e-3), _error(fit.h, h, 1e-3))


def _check_kmeans_step(x: Array) -> float:
    """The last starting centre repeats the first, so its cluster is empty and takes the farthest row."""
    start = np.vstack([x[:19], x[:1]])
    squares = _all_pairs(_FORMULAS["sqeuclidean"], x, start)
    labels = squares.argmin(axis=1)
    labels[squares.min(axis=1).argmax()] = 19
    moves = [(x[labels == label] - centre).mean(axis=0) for label, centre in enumerate(start)]
    return _error(np.asarray(kmeans(x, 20, init=start, max_iter=1).centers) - start, np.array(moves))


def _check_seeding(metric: str) -> float:
    """With as many seeds as distinct rows, each row must be one."""
    return kmeans(np.tile(_points(12, 34), (50, 1)), 12, metric=metric, max_iter=0).inertia


def _check_int8_shortlist() -> float:
    x, centres = _points(300, 35), _points(70, 36)
    exact = _all_pairs(_FORMULAS["euclidean"], x, centres)
    return _error(exact[np.arange(len(x)), int8_shortlisted_labels(x, centres)], exact.min(axis=1))


def _check_axis_reductions() -> float:
    x = _points(200, 25) + 1
    pairs = (reductions.sum, np.sum), (reductions.max, np.max)
    return max(
        _error(ours(x, axis), theirs(x.astype(np.float64), axis)) for ours, theirs in pairs for axis in (0, 1)
    )


def _check_gather() -> float:
    x, ids = _points(70, 24), np.random.default_rng(25).integers(-70, 70, (9, 5))
    return _error(to_device(x)[ids], x[ids])


def _far_apart(rows: int, dim: int) -> Array:
    """Two clusters, in each of which float32 would make all rows one."""
    return np.asarray(_points(rows, 26)[:, :dim] + (-1.0) ** np.arange(rows)[:, None] * 1e9)


def _check_wide_cdist() -> float:
    x = _far_apart(70, 11)
    exact = _all_pairs(_FORMULAS["euclidean"], x, x)
    return max(_error(cdist(x, x), exact), _error(rounded_first_distances(x), exact))


def _check_wide_search() -> float:
    x = _far_apart(2000, 6)
    exact = _all_pairs(_FORMULAS["euclidean"], x[:40], x)
    walked = hnsw_build(x[:300], storage=np.float64, M=8).search(x[:40], 3)
    return max(_neighbor_error(knn(x[:40], x, 3), exact), _hit_error(walked, exact))


def _check_wide_hamming() -> float:
    x = 2**60 + _points(70, 27).astype(np.int64)
    return _error(cdist(x, x, "hamming"), (x[:, None] != x).mean(-1))


def _check_wide_order() -> float:
    """All the values narrow to one float32."""
    scores = 2**60 + (_points(20, 24) * 2**33).astype(np.int64).reshape(2, -1)
    pairs = [(topk(scores, k)[1], np.argsort(-scores, kind="stable")[:, :k]) for k in (10, 1000)]
    pairs += [
        (filter_by_similarity(scores[0], 2**60 + 1), np.flatnonzero(scores[0] > 2**60)),
        (reductions.max(scores, axis=1), scores.max(axis=1)),
    ]
    return not all(np.array_equal(*pair) for pair in pairs)


def _checks() -> Iterator[_Check]:
    for metric in _FORMULAS:
        yield _Check(f"cdist {metric}", partial(_check_cdist, metric))
    for p in (1.5, 3):
        yield _Check(f"cdist minkowski p={p}", partial(_check_cdist, "minkowski", p=p))
    yield _Check("cdist euclidean, huge values", partial(_check_cdist, "euclidean", 1e25))
    yield _Check("cdist sqeuclidean, tiny values", partial(_check_cdist, "sqeuclidean", 1e-19))
    yield _Check("cdist euclidean, weighted", _check_weights)
    yield _Check("cdist euclidean, by products", _check_expansion)
    yield _Check("cdist NaN, inf and zero rows", _check_special_values, 0)
    yield _Check("pdist euclidean", _check_pdist)
    yield _Check("squareform, both ways", _check_squareform, 0)
    for metric in ("cosine", "euclidean", "dot"):
        yield _Check(f"hnsw build, search {metric}", partial(_check_search, metric))
    yield _Check("hnsw_search, few allowed", partial(_check_search, "euclidean", np.arange(0, 1000, 50)))
    yield _Check("hnsw add, copy on the host", _check_small_addition, 0)
    yield _Check("hnsw remove, repair", _check_removal, 0.02)
    yield _Check("similarity_scores", _check_scores)
    yield _Check("cosine_similarity with dims", _check_cosine_similarity)
    yield _Check("normalize", _check_normalize)
    for k in (10, 3000):
        yield _Check(f"topk k={k}", partial(_check_topk, k), 0)
    yield _Check("filter_by_similarity", _check_filter, 0)
    for metric in ("cosine", "euclidean", "dot"):
        yield _Check(f"knn {metric}", partial(_check_knn, metric))
        yield _Check(f"knn {metric}, by int8", partial(_check_int8_prefilter, metric))
    yield _Check("radius_search", _check_radius_search, 0)
    yield _Check("k-d trees", lambda: _check_trees(sample_vectors(1500, 3, seed=0)))
    yield _Check("cdist haversine", _check_haversine)
    for name, codec in CODECS.items():
        if codec.quantizes:
            yield _Check(f"indexes, {name}", partial(_check_estimates, codec), 1)
        else:
            yield _Check(f"FlatIndex, {name}", partial(_check_flat_index, codec))
    yield _Check("FlatIndex, filtered", _check_filters)
    yield _Check("radius_search of decoded rows", _check_decoding)
    yield _Check("FlatIndex, refined", _check_refining)
    for metric in ("hamming", "jaccard"):
        yield _Check(f"knn and hnsw of bits, {metric}", partial(_check_bits, metric))
    yield _Check("cdist of float64", _check_wide_cdist)
    yield _Check("knn and hnsw of float64", _check_wide_search)
    yield _Check("k-d trees of float64", lambda: _check_trees(_far_apart(500, 4)))
    yield _Check("hamming of int64", _check_wide_hamming)
    yield _Check("topk, filter and max of int64", _check_wide_order, 0)
    yield _Check("DeviceArray rows by id", _check_gather, 0)
    yield _Check("reductions", _check_reductions)
    yield _Check("reductions along an axis", _check_axis_reductions)
    for loss in ("frobenius", "kl"):
        yield _Check(f"nmf {loss}", partial(_check_nmf, loss, np.asarray))
        yield _Check(f"nmf {loss}, sparse", partial(_check_nmf, loss, _sparse))
    yield _Check("nmf, coordinate descent", _check_descent)
    for metric in ("cosine", "euclidean", "cityblock"):
        yield _Check(f"sparse {metric}", partial(_check_sparse, metric))
    yield _Check("Metric and Kernel", _check_user_code)
    yield _Check("kmeans, one step", lambda: _check_kmeans_step(_points(700, 37)))
    yield _Check("kmeans of float64", lambda: _check_kmeans_step(_far_apart(700, 11)))
    yield _Check("kmeans, by int8", _check_int8_shortlist)
    for metric in ("euclidean", "cosine"):
        yield _Check(f"k-means++ {metric}", partial(_check_seeding, metric), 0)


def selftest() -> int:
    """Check every kernel against NumPy, and print a table for a bug report."""
    info()
    print(f"\n| {'Check':31} | Error   | Limit   | Result |\n|{'-' * 33}|---------|---------|--------|")
    failures = []
    for name, measure, limit in _checks():
        try:
            error, detail = measure(), ""
        except (DeviceError, ValueError, IndexError) as fault:
            error, detail = np.nan, f": {fault}"
        passed = error <= limit
        print(f"| {name:31} | {error:7.1e} | {limit:7.1e} | {'ok' if passed else 'FAILED':6} |", flush=True)
        if not passed:
            failures.append(name + detail)
    print("\n" + ("\n".join(f"FAILED {each}" for each in failures) or "All checks passed."))
    return 1 if failures else 0
