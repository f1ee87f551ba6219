"""`nmf`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray, empty_result, real_matrix
from ..inputs.scalars import non_negative, one_of, positive_int, whole_number
from ..runtime.array import DeviceArray, device_for
from ..runtime.launcher import Batch
from ..runtime.progress import progress_bar
from .start import max_rank, start
from .stopping import ChangeRule, LossRule
from .updates import Updates

_CHECK_EVERY = 10


@dataclass(frozen=True, eq=False)
class Factorization:
    """`w @ h` is near v. `error` is their `reconstruction_error` or `kl_divergence`.

    Where all of v is below 2**-10, the divergence's epsilon shrinks with v.
    """

    w: AnyArray
    h: AnyArray
    error: float
    n_iter: int


def nmf(
    v: ArrayLike,
    rank: int,
    *,
    loss: str = "frobenius",
    max_iter: int = 200,
    tol: float = 1e-4,
    stop: str = "loss",
    init: tuple[ArrayLike, ArrayLike] | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> Factorization:
    """Factorise a non-negative `v` (n, m) as `w` (n, rank) times `h` (rank, m), by multiplicative updates.

    `loss` is "frobenius" or "kl". Every 10 iterations, `stop="loss"` applies scikit-learn's stopping rule
    and `stop="change"` tests whether `h` moved by less than `tol`; `tol=0` never stops early.
    The start is `init=(w, h)`, or else drawn from `seed`.
    """
    matrix, rank = real_matrix("v", v), positive_int("rank", rank)
    kl = one_of("loss", loss, ("frobenius", "kl", "kullback-leibler")) != "frobenius"
    stop, tol = one_of("stop", stop, ("loss", "change")), non_negative("tol", tol)
    max_iter, seed = positive_int("max_iter", max_iter), whole_number("seed", seed, 0)
    shapes = (len(matrix), rank), (rank, matrix.shape[1])
    factors = None if init is None else _given_factors(init, shapes)
    batch = Batch(device_for(matrix, *factors or ()))
    limits = batch.device.limits
    if not matrix.size or matrix.shape[1] > limits.page_words:
        raise ValueError(
            f"v must have rows, and 1 to {limits.page_words:,} columns, got shape {matrix.shape}"
        )
    if rank > max_rank(limits):
        raise ValueError(f"rank is {rank:,}, and the limit is {max_rank(limits):,}")
    resident = any(isinstance(array, DeviceArray) for array in (matrix, *(factors or ())))
    w_out, h_out = (
        empty_result(batch.device if resident else None, shape, np.float32, "use a lower rank")
        for shape in shapes
    )

    _, w, h, power, _ = first = start(batch, matrix, rank, factors, seed)
    updates = Updates(batch, first, kl=kl)
    rule = None
    if tol:
        rule = LossRule(updates, tol) if stop == "loss" else ChangeRule(batch, h, tol * 2.0**power)
    with progress_bar(progress, "iterations", max_iter, brief=False) as advance:
        for n_iter in range(1, max_iter + 1):
            updates.iterate()
            advance(1)
            if rule and n_iter % _CHECK_EVERY == 0 and rule.is_met():
                break

    scale = 4.0**power
    error = updates.loss() / (scale if kl else scale**2)
    w.store(batch, w_out, -power)
    h.store(batch, h_out, -power)
    return Factorization(w_out, h_out, error, n_iter)


def _given_factors(init: Any, shapes: tuple[tuple[int, int], ...]) -> tuple[AnyArray, AnyArray]:
    if not isinstance(init, tuple | list) or len(init) != 2:
        raise TypeError(f"init must be None or a pair (w, h) of arrays, got {type(init).__name__}")
    w, h = real_matrix("init[0]", init[0]), real_matrix("init[1]", init[1])
    if (w.shape, h.shape) != shapes:
        raise ValueError(
            f"init must have the shapes {shapes[0]} and {shapes[1]}, got {w.shape} and {h.shape}"
        )
    return w, h
