"""Checks of selection, reductions and subscripts."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from ... import (
    filter_by_similarity,
    pdist,
    to_device,
    topk,
)
from ...reduction import functions as reductions
from .oracles import Check, error_of, points


def _check_topk(k: int) -> float:
    scores = points(200, 8).reshape(2, -1).round(1)
    return error_of(topk(scores, k)[1], np.argsort(-scores, kind="stable")[:, :k])


def _check_filter() -> float:
    scores = points(200, 9).ravel()
    return not np.array_equal(filter_by_similarity(scores, 1), np.flatnonzero(scores >= 1))


def _check_wide_order() -> float:
    """All the values narrow to one float32."""
    scores = 2**60 + (points(20, 24) * 2**33).astype(np.int64).reshape(2, -1)
    pairs = [(topk(scores, k)[1], np.argsort(-scores, kind="stable")[:, :k]) for k in (10, 1000)]
    pairs += [
        (filter_by_similarity(scores[0], 2**60 + 1), np.flatnonzero(scores[0] > 2**60)),
        (reductions.max(scores, axis=1), scores.max(axis=1)),
    ]
    return not all(np.array_equal(*pair) for pair in pairs)


def _check_gather() -> float:
    x, ids = points(70, 24), np.random.default_rng(25).integers(-70, 70, (9, 5))
    return error_of(to_device(x)[ids], x[ids])


def _check_non_bits() -> float:
    bits = (points(70, 26) > 0).astype(np.float32)
    pdist(to_device(bits), "tanimoto")
    bits[-1, -1] = 2
    with suppress(ValueError):
        pdist(to_device(bits), "tanimoto")
        return 1
    return 0


def _check_reductions() -> float:
    a, b = (points(200, seed).astype(np.float64) + 1 for seed in (16, 17))
    pairs = [
        (reductions.sum(a), a.sum()),
        (reductions.min(a), a.min()),
        (reductions.max(a), a.max()),
        (reductions.frobenius_norm(a), np.linalg.norm(a)),
        (reductions.max_abs_diff(a, b), np.abs(a - b).max()),
        (reductions.reconstruction_error(a, b), ((a - b) ** 2).sum()),
        (reductions.kl_divergence(a, b), (a * np.log(a / b) - a + b).sum()),
    ]
    return error_of(*np.array(pairs).T)


def _check_axis_reductions() -> float:
    x = points(200, 25) + 1
    pairs = (reductions.sum, np.sum), (reductions.max, np.max)
    return max(
        error_of(ours(x, axis), theirs(x.astype(np.float64), axis))
        for ours, theirs in pairs
        for axis in (0, 1)
    )


def checks() -> Iterator[Check]:
    for k in (10, 3000):
        yield Check(f"topk k={k}", partial(_check_topk, k), 0)
    yield Check("filter_by_similarity", _check_filter, 0)
    yield Check("topk, filter and max of int64", _check_wide_order, 0)
    yield Check("DeviceArray rows by id", _check_gather, 0)
    yield Check("DeviceArray values that are not bits", _check_non_bits, 0)
    yield Check("reductions", _check_reductions)
    yield Check("reductions along an axis", _check_axis_reductions)
