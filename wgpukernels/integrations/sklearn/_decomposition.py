"""`NMF`."""

import math
import warnings
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import decomposition
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, check_random_state

from ... import nmf
from ._input import FLOATS, Array, validated

_LOSSES = {"frobenius": "frobenius", 2: "frobenius", "kullback-leibler": "kl", 1: "kl"}


class NMF(decomposition.NMF):  # type: ignore[misc]
    """As `sklearn.decomposition.NMF`, for the Frobenius and Kullback-Leibler losses.

    It works in float32, and `verbose` shows a progress bar.
    """

    def fit_transform(
        self, X: ArrayLike, y: object = None, W: ArrayLike | None = None, H: ArrayLike | None = None
    ) -> Array:
        """Find the components, and give the rows' weights. `W` and `H` are the start if `init="custom"`."""
        self._validate_params()
        rows = self._rows(X, reset=True)
        fit = self._fit(rows, **self._start(rows, W, H))
        self.components_, self.n_iter_ = np.asarray(fit.h, rows.dtype), fit.n_iter
        self.n_components_ = len(self.components_)
        self.reconstruction_err_ = math.sqrt(fit.error * (2 if _LOSSES[self.beta_loss] == "kl" else 1))
        return np.asarray(fit.w, rows.dtype)

    def transform(self, X: ArrayLike) -> Array:
        """Give the weights of new rows."""
        check_is_fitted(self)
        rows = self._rows(X, reset=False)
        return np.asarray(self._fit(rows, rank=len(self.components_), h=self.components_).w, rows.dtype)

    def _rows(self, X: ArrayLike, *, reset: bool) -> Array:
        return validated(self, X, reset=reset, dtype=FLOATS, ensure_non_negative=True)

    def _fit(self, rows: Array, **start: Any) -> Any:
        if self.beta_loss not in _LOSSES:
            raise ValueError(
                f"beta_loss must be 'frobenius' or 'kullback-leibler' here, got {self.beta_loss!r}"
            )
        if self.solver != "mu" and _LOSSES[self.beta_loss] == "kl":
            raise ValueError(
                f"solver {self.solver!r} does not handle beta_loss = {self.beta_loss!r}; use 'mu'"
            )
        alphas = np.array([self.alpha_W, self.alpha_W if self.alpha_H == "same" else self.alpha_H])
        strengths = alphas * rows.shape[::-1]
        if self.shuffle and "seed" not in start:
            seed = self.random_state  # as a seed, an integer gives scikit-learn's orders
            start["seed"] = (
                seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31 - 1)
            )
        fit = nmf(
            rows,
            loss=_LOSSES[self.beta_loss],
            solver=self.solver,
            shuffle=self.shuffle,
            max_iter=self.max_iter,
            tol=self.tol,
            l1=tuple(strengths * self.l1_ratio),
            l2=tuple(strengths * (1 - self.l1_ratio)),
            progress=True if self.verbose else None,
            **start,
        )
        if fit.n_iter == self.max_iter and self.tol:
            message = (
                f"Maximum number of iterations {self.max_iter} reached; raise max_iter to converge further"
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return fit

    def _start(self, rows: Array, w: Any, h: Any) -> dict[str, Any]:
        """Give `nmf` its rank and its start."""
        (count, dim), rank, random = rows.shape, self.n_components, check_random_state(self.random_state)
        if self.init == "custom":
            if w is None or h is None:
                raise ValueError("init='custom' needs both W and H")
            return {"rank": np.shape(h)[0] if rank == "auto" else rank or dim, "init": (w, h)}
        if w is not None or h is not None:
            warnings.warn("W and H are ignored, unless init='custom'", RuntimeWarning, stacklevel=3)
        rank = dim if rank in ("auto", None) else rank
        method = self.init or ("nndsvda" if rank <= min(count, dim) else "random")
        if method == "random":  # drawn as scikit-learn does, so that a `random_state` gives its start
            size = math.sqrt(rows.mean() / rank)
            h, w = (size * np.abs(random.standard_normal(shape)) for shape in ((rank, dim), (count, rank)))
            return {"rank": rank, "init": (w, h)}
        return {"rank": rank, "init": method, "seed": int(random.randint(2**31 - 1))}
