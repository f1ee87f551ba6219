"""The two solvers of scikit-learn's `NMF`. It has checked the input and made the start."""

import inspect
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

import wgpukernels as wk

from .checks import require, require_range

_LOSSES = {"frobenius": "frobenius", 2: "frobenius", "kullback-leibler": "kl", 1: "kl"}
_LEAST_TOL = 1e-6  # float32 cannot tell smaller changes from its own rounding


def coordinate_descent(original: Any, *args: Any, **kwargs: Any) -> Any:
    given = _arguments(original, args, kwargs)
    seed = given["random_state"] if given["shuffle"] else 0
    seed = seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31 - 1)
    return _solve(given, solver="cd", shuffle=given["shuffle"], seed=seed)


def multiplicative_updates(original: Any, *args: Any, **kwargs: Any) -> Any:
    given = _arguments(original, args, kwargs)
    require(given["beta_loss"] in _LOSSES, f"beta_loss={given['beta_loss']!r}")
    return _solve(given, solver="mu", loss=_LOSSES[given["beta_loss"]])


def _arguments(original: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    bound = inspect.signature(original).bind(*args, **kwargs)
    bound.apply_defaults()
    return bound.arguments


def _solve(given: dict[str, Any], **options: Any) -> Any:
    x, w, h, tol = (given[name] for name in ("X", "W", "H", "tol"))
    require(not given["verbose"], "verbose")
    require(not 0 < tol < _LEAST_TOL, f"the precision for tol={tol}")
    require_range(x, w, h)
    fit = wk.nmf(
        x,
        len(h),
        init=(w, h),
        h=None if given["update_H"] else h,
        max_iter=given["max_iter"],
        tol=tol,
        l1=(given["l1_reg_W"], given["l1_reg_H"]),
        l2=(given["l2_reg_W"], given["l2_reg_H"]),
        **options,
    )
    # scikit-learn updates its start in place, except for H in coordinate descent.
    w[:] = fit.w
    if given["update_H"]:
        h = h if options["solver"] == "mu" else np.empty_like(h)
        h[:] = fit.h
    return w, h, fit.n_iter
