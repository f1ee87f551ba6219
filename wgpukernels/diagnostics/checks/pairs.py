"""Checks of the calls that answer questions about all pairs."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ... import cdist_reduce, connected_components, knn_graph, maxsim, pairs_within, silhouette_samples
from ...runtime.host import Array
from .oracles import FORMULAS, Check, all_pairs, as_sparse, error_of, points

_REDUCTIONS: dict[str, Callable[[Array], Any]] = {
    "mean": partial(np.mean, axis=1),
    "min": partial(np.min, axis=1),
    "logsumexp": partial(np.logaddexp.reduce, axis=1),
}


def _check_reduction(reduce: str, form: Callable[[Array], Any] = np.asarray) -> float:
    a, b, groups = points(70, 41)[:, :5], points(300, 42)[:, :5], np.arange(300) % 7 // 3
    values = np.linspace(0, 9, len(b))
    terms = values - 30 * all_pairs(FORMULAS["euclidean"], a, b)
    expected = np.stack([_REDUCTIONS[reduce](terms[:, groups == label]) for label in range(3)], axis=1)
    found = cdist_reduce(a, form(b), reduce=reduce, apply="v - 30.0 * d", values=values, groups=groups)
    return error_of(found, expected)


def _check_silhouettes() -> float:
    x, labels = points(100, 43), np.arange(100) % 2
    exact, same = all_pairs(FORMULAS["cosine"], x, x), labels[:, None] == labels
    own, other = (exact * same).sum(axis=1) / 49, (exact * ~same).sum(axis=1) / 50
    return error_of(silhouette_samples(x, labels, "cosine"), (other - own) / np.maximum(own, other))


def _check_maxsim() -> float:
    query, tokens, lengths = points(9, 44), points(300, 45), [1, 170, 129]
    documents = np.split(-all_pairs(FORMULAS["dot"], query, tokens), np.cumsum(lengths)[:-1], axis=1)
    return error_of(maxsim(query, tokens, lengths), np.array([each.max(axis=1).sum() for each in documents]))


def _check_knn_graph() -> float:
    x = points(30, 46)
    return error_of(knn_graph(x, 3).distances, np.sort(all_pairs(FORMULAS["euclidean"], x, x))[:, 1:4])


def _check_components() -> float:
    """Count wrong pairs of labels. The rows are whole numbers, in three runs that a radius of 1 links."""
    numbers = np.random.default_rng(47).permutation(300)
    pairs = pairs_within((numbers + numbers // 100)[:, None], 1)
    labels = np.asarray(connected_components(len(numbers), pairs.i, pairs.j))
    return float(np.count_nonzero((labels[:, None] == labels) != (numbers[:, None] // 100 == numbers // 100)))


def checks() -> Iterator[Check]:
    for reduce in _REDUCTIONS:
        yield Check(f"cdist_reduce {reduce}", partial(_check_reduction, reduce))
    yield Check("cdist_reduce, sparse", partial(_check_reduction, "mean", as_sparse))
    yield Check("silhouette_samples", _check_silhouettes)
    yield Check("maxsim", _check_maxsim)
    yield Check("knn_graph", _check_knn_graph)
    yield Check("pairs_within, components", _check_components, 0)
