"""Checks of NMF and k-means."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ... import (
    kmeans,
    nmf,
)
from ...runtime.device import current_device
from ...runtime.host import Array
from ..fast_paths import gram_on_units, int8_shortlisted_labels
from .oracles import (
    FORMULAS,
    Check,
    all_pairs,
    as_sparse,
    error_of,
    far_apart,
    points,
)


def _check_nmf(loss: str, form: Callable[[Array], Any]) -> float:
    """One iteration."""
    v, w, h = points(150, 18).astype(np.float64), points(150, 19)[:, :9] + 1.0, points(9, 20) + 1.0
    fit = nmf(form(v), 9, loss=loss, max_iter=1, init=(w, h))
    if loss == "kl":
        w = w * ((v / (w @ h)) @ h.T) / h.sum(axis=1)
        h = h * (w.T @ (v / (w @ h))) / w.sum(axis=0)[:, None]
    else:
        w = w * (v @ h.T) / (w @ h @ h.T)
        h = h * (w.T @ v) / (w.T @ w @ h)
    return max(error_of(fit.w, w, 1e-3), error_of(fit.h, h, 1e-3))


def _check_gram_on_units() -> float:
    x = np.random.default_rng(40).random((208, 144), np.float32)
    return error_of(gram_on_units(x), np.einsum("ki,kj->ij", x, x, dtype=np.float64))


def _check_descent(*, shuffle: bool) -> float:
    """One sweep over W."""
    v, h = points(150, 18).astype(np.float64), points(9, 20).astype(np.float64)
    w = np.zeros((150, 9))
    for part in np.random.RandomState(0).permutation(9) if shuffle else range(9):
        w[:, part] = np.maximum((v - w @ h) @ h[part] / (h[part] @ h[part]), 0)
    return error_of(nmf(v, 9, solver="cd", shuffle=shuffle, h=h, max_iter=1).w, w)


def _check_kmeans_step(x: Array, form: Callable[[Array], Any]) -> float:
    """The last starting centre repeats the first, so its cluster is empty and takes the farthest row."""
    start = np.vstack([x[:19], x[:1]])
    squares = all_pairs(FORMULAS["sqeuclidean"], x, start)
    labels = squares.argmin(axis=1)
    labels[squares.min(axis=1).argmax()] = 19
    moves = [(x[labels == label] - centre).mean(axis=0) for label, centre in enumerate(start)]
    return error_of(np.asarray(kmeans(form(x), 20, init=start, max_iter=1).centers) - start, np.array(moves))


def _check_seeding(metric: str, form: Callable[[Array], Any]) -> float:
    """With as many seeds as distinct rows, each row must be one."""
    return kmeans(form(np.tile(points(12, 34), (50, 1))), 12, metric=metric, max_iter=0).inertia


def _check_int8_shortlist(*, units: bool = False) -> float:
    x, centres = points(300, 35), points(70, 36)
    exact = all_pairs(FORMULAS["euclidean"], x, centres)
    labels = int8_shortlisted_labels(x, centres, matrix_units=units)
    return error_of(exact[np.arange(len(x)), labels], exact.min(axis=1))


def checks() -> Iterator[Check]:
    for loss in ("frobenius", "kl"):
        yield Check(f"nmf {loss}", partial(_check_nmf, loss, np.asarray))
        yield Check(f"nmf {loss}, sparse", partial(_check_nmf, loss, as_sparse))
    yield Check("nmf, coordinate descent", partial(_check_descent, shuffle=False))
    yield Check("nmf, shuffled descent", partial(_check_descent, shuffle=True))
    yield Check("kmeans, by int8", _check_int8_shortlist)
    if shapes := current_device().limits.matrix_shapes:
        yield Check("kmeans, by matrix units", partial(_check_int8_shortlist, units=True))
    if any(shape.component == "f32" for shape in shapes):
        yield Check("nmf, by matrix units", _check_gram_on_units)
    for kind, form in (("", np.asarray), (", sparse", as_sparse)):
        yield Check(f"kmeans, one step{kind}", partial(_check_kmeans_step, points(700, 37), form))
        yield Check(f"kmeans of float64{kind}", partial(_check_kmeans_step, far_apart(700, 11), form))
        for metric in ("euclidean", "cosine"):
            yield Check(f"k-means++ {metric}{kind}", partial(_check_seeding, metric, form), 0)
