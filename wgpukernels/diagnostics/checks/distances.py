"""Checks of distances and scores."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ... import (
    Kernel,
    Metric,
    cdist,
    cosine_similarity,
    empty,
    normalize,
    pdist,
    radius_search,
    similarity_scores,
    squareform,
    to_device,
)
from ...reduction import functions as reductions
from ...runtime.device import current_device
from ..fast_paths import distances_by_products, rounded_first_distances
from .oracles import (
    FORMULAS,
    TOLERANCE,
    Check,
    all_pairs,
    as_sparse,
    cosine,
    error_of,
    far_apart,
    minkowski,
    points,
)

# Its values pass between threads in the ways that runtime/shaders/barriers.py protects.
_DOUBLING = """
var<storage, read> x: array<f32>;
var<storage, read_write> y: array<f32>;
var<workgroup> factor: f32;
var<workgroup> values: array<f32, 203>;
@compute @workgroup_size(203) fn main(@builtin(local_invocation_index) thread: u32) {
    if thread == 100u { factor = 2.0; }
    workgroupBarrier();
    values[202u - thread] = x[202u - thread];
    y[thread] = workgroupUniformLoad(&factor) * values[thread];
}
"""


def _check_cdist(metric: str, scale: float = 1.0, **options: Any) -> float:
    a, b = points(70, 0, scale), points(131, 1, scale)
    formula = partial(minkowski, options["p"]) if options else FORMULAS[metric]
    return error_of(cdist(a, b, metric, **options), all_pairs(formula, a, b), min(scale, scale**2))


def _check_weights() -> float:
    a, b, weights = points(70, 0), points(131, 1), points(1, 2)[0]
    expected = all_pairs(lambda a, b: np.sqrt((weights * (a - b) ** 2).sum(-1)), a, b)
    return error_of(cdist(a, b, w=weights), expected)


def _check_pdist() -> float:
    x = points(150, 2)
    return error_of(pdist(x), all_pairs(FORMULAS["euclidean"], x, x)[np.triu_indices(len(x), 1)])


def _check_products(metric: str, offset: float, floor: float, *, units: bool = False) -> float:
    x = np.random.default_rng(21).standard_normal((150, 259), np.float32) + offset
    x[100:] = x[:50] + np.float32(0.01)
    return error_of(distances_by_products(x, metric, units=units), all_pairs(FORMULAS[metric], x, x), floor)


def _check_special_values() -> float:
    x = np.array([[0, 0], [np.nan, 1], [np.inf, 1], [3, 4]], np.float32)
    expected: dict[str, list[float]] = {
        "euclidean": [5, np.nan, np.inf, 0],
        "chebyshev": [4, 3, np.inf, 0],
        "cosine": [np.nan, np.nan, np.nan, 0],
        "hamming": [1, 1, 1, 0],
    }
    return sum(
        not np.allclose(cdist(x[3:], x, metric), row, atol=TOLERANCE, equal_nan=True)
        for metric, row in expected.items()
    )


def _check_squareform() -> float:
    upper = np.triu(points(203, 3), 1)
    square, condensed = upper + upper.T, upper[np.triu_indices(203, 1)]
    return error_of(squareform(condensed), square) + error_of(squareform(to_device(square)), condensed)


def _check_haversine() -> float:
    """Neighbours on a meridian are as far apart as their latitudes."""
    latitudes = np.append(0.9 + 10.0 ** -np.arange(1, 10), [-np.pi / 2, 0.9, np.pi / 2])
    places = np.column_stack([latitudes, np.full(len(latitudes), 2.0)])
    return error_of(cdist(places, places, "haversine"), np.abs(latitudes[:, None] - latitudes), 1e-9)


def _check_scores() -> float:
    d = points(20, 4).astype(np.float64)
    expected = {"cosine": 1 - d, "euclidean": 1 / (1 + d), "dot": (1 - d) / 2, "jaccard": 1 - d}
    return max(error_of(similarity_scores(d, metric), scores) for metric, scores in expected.items())


def _check_cosine_similarity() -> float:
    queries, vectors, dims = points(3, 5)[:, :200], points(300, 6), 200 + np.arange(300) % 2
    expected = np.where(dims == 200, 1 - all_pairs(cosine, queries, vectors[:, :200]), -2)
    return error_of(cosine_similarity(queries, vectors, dims=dims, invalid=-2), expected)


def _check_normalize() -> float:
    x = points(70, 7)
    return error_of(normalize(x), x / np.linalg.norm(x.astype(np.float64), axis=1, keepdims=True))


def _check_wide_cdist() -> float:
    x = far_apart(70, 11)
    exact = all_pairs(FORMULAS["euclidean"], x, x)
    return max(error_of(cdist(x, x), exact), error_of(rounded_first_distances(x), exact))


def _check_wide_ratios() -> float:
    x = far_apart(70, 11)
    metrics: list[tuple[str | Metric, str]] = [
        ("braycurtis", "braycurtis"),
        ("canberra", "canberra"),
        (Metric("abs(a - b) / (abs(a) + abs(b))"), "canberra"),
    ]
    return max(
        error_of(cdist(x, x, metric), all_pairs(FORMULAS[name], x, x), 1e-30) for metric, name in metrics
    )


def _check_wide_reductions() -> float:
    times = 1.7e9 + points(70, 28).astype(np.float64).ravel()
    steps, later = np.arange(len(times)), times[::-1]
    pairs = [
        (reductions.sum([times, -later - 1]), -len(times)),
        (reductions.reconstruction_error(times, later), ((times - later) ** 2).sum()),
        (reductions.max_abs_diff(times, to_device(times.astype(np.float32))), np.abs(times - 1.7e9).max()),
        (reductions.max_abs_diff(steps << 40, (steps << 40) + 3), 3),
    ]
    return error_of(*np.array(pairs).T)


def _check_wide_hamming() -> float:
    x = 2**60 + points(70, 27).astype(np.int64)
    return error_of(cdist(x, x, "hamming"), (x[:, None] != x).mean(-1))


def _check_sparse(metric: str) -> float:
    """Half of the queries nearly repeat a row."""
    x = points(131, 38).astype(np.float64)
    queries = np.vstack([points(70, 39), x[:70] * (1 + 1e-6)])
    exact = all_pairs(FORMULAS[metric], queries, x)
    radius = np.median(exact) / 100
    counts = np.diff(radius_search(as_sparse(queries), as_sparse(x), radius, metric)[0])
    floor = 1 if metric == "cosine" else 1e-9
    return error_of(cdist(as_sparse(queries), as_sparse(x), metric), exact, floor) + error_of(
        counts, (exact <= radius).sum(1)
    )


def _check_user_code() -> float:
    a, b, doubled = points(70, 0), points(131, 1), empty(203)
    found = cdist(a, b, Metric("a - s * b - 9.0", combine="max", params={"s": 2}))
    Kernel(_DOUBLING)(1, x=to_device(a)[1], y=doubled)
    return error_of(found, all_pairs(lambda a, b: (a - 2 * b - 9).max(-1), a, b)) + error_of(
        doubled, 2 * a[1]
    )


def checks() -> Iterator[Check]:
    for metric in FORMULAS:
        yield Check(f"cdist {metric}", partial(_check_cdist, metric))
    for p in (1.5, 3):
        yield Check(f"cdist minkowski p={p}", partial(_check_cdist, "minkowski", p=p))
    yield Check("cdist euclidean, huge values", partial(_check_cdist, "euclidean", 1e25))
    yield Check("cdist sqeuclidean, tiny values", partial(_check_cdist, "sqeuclidean", 1e-19))
    yield Check("cdist euclidean, weighted", _check_weights)
    expansion = partial(_check_products, "euclidean", 100, 1e-3)
    yield Check("cdist euclidean, by products", expansion)
    if any(shape.result == "f32" for shape in current_device().limits.matrix_shapes):
        yield Check("cdist euclidean, matrix units", partial(expansion, units=True))
        yield Check("cdist cosine, matrix units", partial(_check_products, "cosine", 0, 1, units=True))
    yield Check("cdist NaN, inf and zero rows", _check_special_values, 0)
    yield Check("pdist euclidean", _check_pdist)
    yield Check("squareform, both ways", _check_squareform, 0)
    yield Check("similarity_scores", _check_scores)
    yield Check("cosine_similarity with dims", _check_cosine_similarity)
    yield Check("normalize", _check_normalize)
    yield Check("cdist haversine", _check_haversine)
    yield Check("cdist of float64", _check_wide_cdist)
    yield Check("ratios of float64", _check_wide_ratios)
    yield Check("sums and differences of float64", _check_wide_reductions)
    yield Check("hamming of int64", _check_wide_hamming)
    for metric in ("cosine", "euclidean", "cityblock"):
        yield Check(f"sparse {metric}", partial(_check_sparse, metric))
    yield Check("Metric and Kernel", _check_user_code)
