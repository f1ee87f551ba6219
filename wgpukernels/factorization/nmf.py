"""The public side of non-negative matrix factorization: checking the arguments, and iterating."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray, empty_result, real_matrix
from ..inputs.scalars import non_negative, one_of, positive_int, unwrapped, whole_number
from ..inputs.sparse import dense_or_sparse
from ..runtime.array import DeviceArray, device_for
from ..runtime.flags import flag
from ..runtime.progress import progress_bar
from ..runtime.submit.launcher import Batch
from .start import SVD_STARTS, Init, max_rank, start
from .stopping import ChangeRule, GradientRule, LossRule, Rule
from .updates import Penalty, Problem, Updates


@dataclass(frozen=True, eq=False)
class Factorization:
    """The two factors that `nmf` found, whose product `w @ h` approximates its matrix `v`.

    Attributes
    ----------
    w : float32 array, (n, rank)
        How much of each component is in each row of `v`.
    h : float32 array, (rank, m)
        The components.
    error : float
        The `reconstruction_error` or `kl_divergence` of the product, with no penalty. Where all of `v` is
        below 2**-10, the divergence's epsilon shrinks with `v`.
    n_iter : int
        The number of iterations that ran.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> fit = wk.nmf([[1, 2, 3], [2, 4, 6]], 1, solver="cd")
    >>> fit.w.shape, fit.h.shape, round(fit.error, 3)
    ((2, 1), (1, 3), 0.0)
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
    init: str | tuple[ArrayLike, ArrayLike | None] | None = None,
    seed: int = 0,
    solver: str = "mu",
    shuffle: bool = False,
    l1: float | tuple[float, float] = 0.0,
    l2: float | tuple[float, float] = 0.0,
    h: ArrayLike | None = None,
    progress: bool | None = None,
) -> Factorization:
    """Write a non-negative matrix as the product of two thinner non-negative ones, `w @ h`.

    Parameters
    ----------
    v : array_like or sparse matrix, (n, m)
    rank : int
        The number of components.
    loss : {"frobenius", "kl"}
    max_iter : int
        The most iterations. With 0 the result is the start.
    tol : float
        The threshold of `stop`. With 0 the fit never stops early.
    stop : {"loss", "change"}
        scikit-learn's rule for the solver, or whether `h` moved by less than `tol` in 10 iterations.
    init : {"random", "nndsvd", "nndsvda", "nndsvdar"} or (w, h), optional
        The start, which by default is random.
    seed : int
        Draws the start, and the orders of `shuffle`.
    solver : {"mu", "cd"}
        Multiplicative updates, or coordinate descent.
    shuffle : bool
        Whether coordinate descent takes the components in a new order at each step.
    l1, l2 : float or (float, float)
        The penalties on both factors, or on `w` and on `h`.
    h : array_like, (rank, m), optional
        Components to keep, so that only `w` is fitted.
    progress : bool, optional
        Whether to show a progress bar. By default long work shows one on a terminal.

    Returns
    -------
    Factorization
        With `w` (n, rank), `h` (rank, m), `error` and `n_iter`.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> fit = wk.nmf([[1, 2], [3, 6]], 1, solver="cd")
    >>> (fit.w @ fit.h).round().tolist()
    [[1.0, 2.0], [3.0, 6.0]]
    """
    matrix, rank = dense_or_sparse("v", v), positive_int("rank", rank)
    kl = one_of("loss", loss, ("frobenius", "kl", "kullback-leibler")) != "frobenius"
    stop, tol = one_of("stop", stop, ("loss", "change")), non_negative("tol", tol)
    max_iter, seed = whole_number("max_iter", max_iter, 0), whole_number("seed", seed, 0)
    if (descends := one_of("solver", solver, ("mu", "cd")) == "cd") and kl:
        raise ValueError("solver='cd' minimises only the frobenius loss; use solver='mu' for kl")
    # This is scikit-learn's generator, so a seed shuffles the components here as it does there.
    shuffler = np.random.RandomState(seed % 2**32) if flag("shuffle", shuffle) and descends else None
    on_w, on_h = map(Penalty, _pair("l1", l1), _pair("l2", l2))
    shapes = (matrix.shape[0], rank), (rank, matrix.shape[1])
    first = _read_init(init, h, shapes)
    batch = Batch(device_for(matrix, *first))
    _check_size(batch, matrix.shape, rank, first)
    resident = any(isinstance(array, DeviceArray) for array in (matrix, *first))
    w_out, h_out = (
        empty_result(batch.device if resident else None, shape, np.float32, "use a lower rank")
        for shape in shapes
    )
    if first.method == "nndsvd" and max_iter and not descends:
        warnings.warn("solver='mu' keeps the zeros of init='nndsvd'; try 'nndsvda'", stacklevel=2)

    begun = start(batch, matrix, rank, first, seed, descends=descends)
    updates, n_iter = Updates(batch, begun, Problem(kl, descends, first.fixes_h, (on_w, on_h), shuffler)), 0
    rule: Rule | None = None
    if tol and stop == "change":
        watched, power = (begun.w, begun.w_power) if first.fixes_h else (begun.h, begun.h_power)
        rule = ChangeRule(batch, watched, tol * 2.0**power)
    elif tol:
        rule = (GradientRule if descends else LossRule)(updates, tol)
    with progress_bar(progress, "iterations", max_iter, brief=False) as advance:
        for n_iter in range(1, max_iter + 1):
            updates.iterate()
            advance(1)
            if rule and n_iter % rule.period == 0 and rule.is_met():
                break

    error = updates.loss()
    begun.w.store(batch, w_out, -begun.w_power)
    begun.h.store(batch, h_out, -begun.h_power)
    return Factorization(w_out, h_out, error, n_iter)


def _pair(name: str, value: Any) -> list[float]:
    values = list(value) if np.ndim(unwrapped(name, value)) == 1 else [value, value]
    if len(values) != 2:
        raise ValueError(f"{name} must be one number, or a pair for w and h, got {len(values)} numbers")
    return [non_negative(name, each) for each in values]


def _read_init(init: Any, fixed: ArrayLike | None, shapes: tuple[tuple[int, int], ...]) -> Init:
    h = None if fixed is None else real_matrix("h", fixed)
    if h is not None and h.shape != shapes[1]:
        raise ValueError(f"h must have the shape {shapes[1]}, to match rank and v, got {h.shape}")
    if init is None:
        return Init(h=h, fixes_h=h is not None)
    if isinstance(init, str):
        if h is not None:
            raise ValueError(f"init={init!r} makes an h of its own, so it cannot go with h=")
        return Init(one_of("init", init, ("random", *SVD_STARTS)))
    if not isinstance(init, tuple | list) or len(init) != 2:
        raise TypeError(f"init must be None, a name or a pair (w, h) of arrays, got {type(init).__name__}")
    w, given = real_matrix("init[0]", init[0]), real_matrix("init[1]", init[1]) if h is None else h
    if (w.shape, given.shape) != shapes:
        raise ValueError(
            f"init must have the shapes {shapes[0]} and {shapes[1]}, got {w.shape} and {given.shape}"
        )
    return Init(None, w, given, h is not None)


def _check_size(batch: Batch, shape: tuple[int, ...], rank: int, init: Init) -> None:
    limits = batch.device.limits
    if not min(shape) or shape[1] > limits.page_words:
        raise ValueError(f"v must have rows, and 1 to {limits.page_words:,} columns, got shape {shape}")
    if rank > max_rank(limits):
        raise ValueError(f"rank is {rank:,}, and the limit is {max_rank(limits):,}")
    if init.method in SVD_STARTS and rank > min(shape):
        raise ValueError(
            f"init={init.method!r} needs a rank of at most {min(shape):,}, v's shorter side, got {rank:,}"
        )
