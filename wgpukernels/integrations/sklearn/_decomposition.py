"""scikit-learn's `NMF` estimator, running on `nmf`."""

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
    """Factorize a non-negative matrix on the GPU, as a replacement for `sklearn.decomposition.NMF`.

    It approximates `X` by `W @ H`, where the rows of `H` are the components. The work is done in float32.

    Parameters
    ----------
    n_components : int, "auto" or None
        The rank. None is the number of columns, and so is "auto" unless a custom `H` gives it.
    init : {"random", "nndsvd", "nndsvda", "nndsvdar", "custom"}, optional
        The start. By default it is "nndsvda", or "random" if the rank exceeds a side of `X`.
    solver : {"cd", "mu"}
        Coordinate descent, or multiplicative updates.
    beta_loss : {"frobenius", "kullback-leibler"}
        They may also be given as 2 and 1. The second needs `solver="mu"`.
    tol, max_iter, shuffle
        As in `wgpukernels.nmf`.
    random_state : int or RandomState, optional
        Draws the start, and the orders of `shuffle`.
    alpha_W, alpha_H : float
        The strength of each factor's penalty, which is multiplied by the number of columns for `W` and of
        rows for `H`. `alpha_H="same"` copies `alpha_W`.
    l1_ratio : float
        The share of each penalty that is L1. The rest is L2.
    verbose : int
        Anything but 0 shows a progress bar.

    Attributes
    ----------
    components_, n_components_, n_iter_
        After fitting: `H`, its number of rows, and the number of iterations that ran.
    reconstruction_err_ : float
        The Frobenius norm of `X - W @ H`, or the square root of twice the divergence.

    Examples
    --------
    >>> from wgpukernels.integrations.sklearn import NMF
    >>> NMF(1, init="random", random_state=0).fit([[1, 2, 3], [2, 4, 6]]).components_.shape
    (1, 3)
    """

    def fit_transform(
        self, X: ArrayLike, y: object = None, W: ArrayLike | None = None, H: ArrayLike | None = None
    ) -> Array:
        """Find the components of `X`, and give how much of each is in each row.

        Parameters
        ----------
        X : array_like or sparse matrix, (n, d)
            With no negative value.
        y : ignored
        W, H : array_like, (n, n_components) and (n_components, d), optional
            The start, if `init="custom"`.

        Returns
        -------
        ndarray, (n, n_components)
            The fitted `W`.

        Examples
        --------
        >>> from wgpukernels.integrations.sklearn import NMF
        >>> model = NMF(1, init="random", random_state=0)
        >>> weights = model.fit_transform([[1, 2], [3, 6]])
        >>> (weights @ model.components_).round().tolist()
        [[1.0, 2.0], [3.0, 6.0]]
        """
        self._validate_params()
        rows = self._rows(X, reset=True)
        fit = self._fit(rows, **self._start(rows, W, H))
        self.components_, self.n_iter_ = np.asarray(fit.h, rows.dtype), fit.n_iter
        self.n_components_ = len(self.components_)
        self.reconstruction_err_ = math.sqrt(fit.error * (2 if _LOSSES[self.beta_loss] == "kl" else 1))
        return np.asarray(fit.w, rows.dtype)

    def transform(self, X: ArrayLike) -> Array:
        """Find how much of each fitted component is in each row of `X`.

        Parameters
        ----------
        X : array_like or sparse matrix, (n, d)
            With no negative value.

        Returns
        -------
        ndarray, (n, n_components)

        Examples
        --------
        >>> from wgpukernels.integrations.sklearn import NMF
        >>> model = NMF(1, init="random", random_state=0).fit([[1, 2], [3, 6]])
        >>> (model.transform([[5, 10]]) @ model.components_).round().tolist()
        [[5.0, 10.0]]
        """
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
            # An integer is passed on as it is, so that the components are shuffled as in scikit-learn.
            seed = self.random_state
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
