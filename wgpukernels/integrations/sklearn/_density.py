"""scikit-learn's `KernelDensity`, running on `cdist_reduce`."""

import math
import re
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import neighbors
from sklearn.utils.validation import _check_sample_weight, check_is_fitted

from ... import cdist_reduce
from ._input import FLOATS, Array, validated
from ._metrics import check_domain, comparable, defined_distance, effective_metric

# These kernels fall without end, so their logarithms are added up, which cannot underflow.
_LOG_KERNELS = {"gaussian": "-0.5 * (d * scale) * (d * scale)", "exponential": "-d * scale"}
# The share of the bandwidth, h, that a distance falls short by. It keeps its precision near that edge.
_LEFT = "((h - d) * scale)"
# The series of sin(πx / 2), because WGSL's own `sin` may be off by 2^-11.
_SINE = "{0} * (1.5707963 + {1} * (-0.6459641 + {1} * (0.07969263 + {1} * (-0.004681754 + {1} * 1.569e-4))))"
# These kernels are zero from the bandwidth on.
_BOUNDED_KERNELS = {
    "tophat": "1.0",
    "epanechnikov": f"{_LEFT} * (1.0 + d * scale)",
    "linear": _LEFT,
    "cosine": _SINE.format(_LEFT, f"({_LEFT} * {_LEFT})"),
}


class KernelDensity(neighbors.KernelDensity):  # type: ignore[misc]
    """Estimate a density on the GPU, as a replacement for `sklearn.neighbors.KernelDensity`.

    Parameters
    ----------
    bandwidth : float, "scott" or "silverman"
        The kernel's width, or a rule that gives it from the number of rows and columns.
    kernel : {"gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine"}
    metric, metric_params
        As in `NearestNeighbors`. The density integrates to 1 only under the Euclidean metric.
    algorithm, atol, rtol, breadth_first, leaf_size
        They do not change the scores, which always take in every row.

    Attributes
    ----------
    bandwidth_ : float
    tree_ : KDTree or BallTree
        scikit-learn's tree of the rows. Only `sample` needs it, so it is built on first use.

    Examples
    --------
    >>> from wgpukernels.integrations.sklearn import KernelDensity
    >>> KernelDensity().fit([[0.0]]).score_samples([[0.0], [100.0]]).round(1).tolist()
    [-0.9, -5000.9]
    """

    _parameter_constraints = neighbors.KernelDensity._parameter_constraints | {"metric": "no_validation"}

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Keep the rows of `X`, whose density later calls give.

        Parameters
        ----------
        X : array_like, (m, d)
        y : ignored
        sample_weight : array_like, (m,), optional
            A weight of at least 0 for each row.

        Returns
        -------
        KernelDensity
            This one.

        Examples
        --------
        >>> from wgpukernels.integrations.sklearn import KernelDensity
        >>> round(KernelDensity(bandwidth="scott").fit([[0], [1], [5]]).bandwidth_, 2)
        0.8
        """
        self._validate_params()
        metric, options = effective_metric(self.metric, self.metric_params)
        rows = validated(self, X, dtype=FLOATS, accept_sparse=False)
        (count, dim), weights = rows.shape, None
        if sample_weight is not None:
            weights = _check_sample_weight(sample_weight, rows, dtype=np.float64, ensure_non_negative=True)
        check_domain(rows, metric)
        cdist_reduce(rows[:1], rows[:1], metric, **options)  # a bad metric should fail here
        rules = {"scott": count, "silverman": count * (dim + 2) / 4}
        self.bandwidth_ = (
            rules[self.bandwidth] ** (-1 / (dim + 4)) if self.bandwidth in rules else self.bandwidth
        )
        self._rows, self._weights, self._metric, self._options = rows, weights, metric, options
        self.__dict__.pop("tree_", None)
        return self

    @cached_property
    def tree_(self) -> Any:
        """scikit-learn's tree of the fitted rows."""
        rows = self._rows
        return (
            neighbors.KernelDensity(**self.get_params() | {"bandwidth": 1})
            .fit(rows, sample_weight=self._weights)
            .tree_
        )

    def score_samples(self, X: ArrayLike) -> Array:
        """Give the logarithm of the density at each row of `X`.

        Parameters
        ----------
        X : array_like, (n, d)

        Returns
        -------
        float64 ndarray, (n,)

        Examples
        --------
        >>> from wgpukernels.integrations.sklearn import KernelDensity
        >>> model = KernelDensity(kernel="tophat", bandwidth=0.5).fit([[0.0]])
        >>> model.score_samples([[0.2], [0.7]]).round(3).tolist()
        [0.0, -inf]
        """
        check_is_fitted(self)
        queries = validated(self, X, dtype=FLOATS, accept_sparse=False, reset=False)
        check_domain(queries, self._metric)
        # Relative to the largest, weights of any size suit float32.
        weights = None if self._weights is None else self._weights / self._weights.max()
        with np.errstate(divide="ignore"):
            logs = self._log_sums(queries, weights)
        total = len(self._rows) if weights is None else weights.sum()
        return logs + (log_height(self.kernel, self.bandwidth_, queries.shape[1]) - math.log(total))

    def _log_sums(self, queries: Array, weights: Array | None) -> Array:
        is_log, bandwidth = self.kernel in _LOG_KERNELS, float(self.bandwidth_)
        term = _LOG_KERNELS[self.kernel] if is_log else f"select(0.0, {_BOUNDED_KERNELS[self.kernel]}, d < h)"
        if weights is not None:
            term, weights = (f"{term} + v", np.log(weights)) if is_log else (f"{term} * v", weights)
        term = re.sub(r"\bd\b", defined_distance(self._metric), term)
        sums = cdist_reduce(
            comparable(queries, self._metric),
            comparable(self._rows, self._metric),
            self._metric,
            reduce="logsumexp" if is_log else "sum",
            apply=term,
            values=weights,
            params={"h": bandwidth, "scale": 1 / bandwidth},
            **self._options,
        )
        return np.asarray(sums if is_log else np.log(sums, dtype=np.float64), np.float64)


def log_height(kernel: str, bandwidth: float, dim: int) -> float:
    """Give the logarithm of the density at a lone row, which makes the density integrate to 1."""
    if kernel == "cosine":
        # scikit-learn's is wrong for an even `dim`. This series is the kernel's mean over its ball.
        terms = ((-(math.pi**2) / 4) ** k / math.factorial(2 * k) * dim / (dim + 2 * k) for k in range(12))
        return log_height("tophat", bandwidth, dim) - math.log(math.fsum(terms))
    return sklearn_log_height(kernel, bandwidth, dim)


def sklearn_log_height(kernel: str, bandwidth: float, dim: int) -> float:
    """Give the same, as scikit-learn computes it."""
    origin = np.zeros((1, dim))
    return float(neighbors.KDTree(origin).kernel_density(origin, bandwidth, kernel, return_log=True)[0])
