"""The public side of k-means: checking the arguments, and keeping the best of several starts."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray, empty_result, real_array, refuse_non_finite
from ..inputs.chunk import Chunk
from ..inputs.float32_conversion import is_wide
from ..inputs.row_checks import NON_NEGATIVE, is_negative_or_not_finite, refuse_first
from ..inputs.scalars import non_negative, one_of, positive_int, whole_number
from ..inputs.sparse import SparseMatrix, dense_or_sparse
from ..metrics.resolution import metric_name
from ..runtime.array import DeviceArray, copy_on_device, device_for
from ..runtime.flags import flag
from ..runtime.host import Array, empty_on_host
from ..runtime.progress import progress_bar
from ..runtime.submit.launcher import Batch
from ..selection.lists import MAX_ITEMS
from .dense_data import DenseData, check_dense_size
from .dispatch import Data
from .lloyd import Lloyd, mean_variance
from .means import Report
from .seeding import plus_plus, random_rows
from .sparse_data import SparseData

_METRICS = ("euclidean", "cosine")
_INITS = ("k-means++", "random")


@dataclass(frozen=True, eq=False)
class Clustering:
    """The clusters that `kmeans` found.

    Attributes
    ----------
    centers : array, (k, d)
        float64 if the rows were float64 or integers of 32 bits or more, and otherwise float32.
    labels : int64 array, (n,)
        The number of each row's nearest centre.
    inertia : float
        The weighted sum of the rows' squared Euclidean distances to their centres, or of their cosine
        distances.
    n_iter : int
        The number of iterations that ran.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> fit = wk.kmeans([[0], [2], [10], [12]], 2, init=[[0], [12]])
    >>> fit.centers.round(3).tolist(), fit.labels.tolist(), round(fit.inertia, 3)
    ([[1.0], [11.0]], [0, 0, 1, 1], 4.0)
    """

    centers: AnyArray
    labels: AnyArray
    inertia: float
    n_iter: int


class _Fit(NamedTuple):
    centres: Chunk
    labels: AnyArray
    report: Report
    n_iter: int


def kmeans(
    x: ArrayLike,
    k: int,
    *,
    metric: str = "euclidean",
    init: str | ArrayLike = "k-means++",
    n_init: int = 1,
    max_iter: int = 300,
    tol: float = 1e-4,
    sample_weight: ArrayLike | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> Clustering:
    """Group rows into `k` clusters, by Lloyd's algorithm with scikit-learn's rules.

    Parameters
    ----------
    x : array_like or sparse matrix, (n, d)
    k : int
        The number of clusters.
    metric : {"euclidean", "cosine"}
        Under cosine only a row's direction counts, and the centres have norm 1.
    init : {"k-means++", "random"} or array_like, (k, d)
        How to draw the starting centres from the rows, or the centres themselves.
    n_init : int
        The number of starts to draw. The fit with the least inertia is kept.
    max_iter : int
        The most iterations. With 0 the rows are only labelled.
    tol : float
        The fit stops once the centres' squared moves add up to no more than `tol` times the columns' mean
        variance, or once no label changes.
    sample_weight : array_like, (n,), optional
        How much each row counts. A row of weight 0 is labelled, and moves no centre.
    seed : int
        Draws the starts.
    progress : bool, optional
        Whether to show progress bars. By default long work shows them on a terminal.

    Returns
    -------
    Clustering
        With `centers` (k, d), `labels` (n,), `inertia` and `n_iter`. The arrays are on the device if an
        argument is, unless the centres are float64.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> fit = wk.kmeans([[1, 1], [1, 3], [9, 9], [9, 11]], 2)
    >>> sorted(fit.centers.round(3).tolist())
    [[1.0, 2.0], [9.0, 10.0]]
    """
    matrix, k = dense_or_sparse("x", x), positive_int("k", k)
    cosine = one_of("metric", metric_name(metric) or metric, _METRICS) == "cosine"
    n_init, max_iter = positive_int("n_init", n_init), whole_number("max_iter", max_iter, 0)
    tol, seed, progress = non_negative("tol", tol), whole_number("seed", seed, 0), flag("progress", progress)
    method = one_of("init", init, _INITS) if isinstance(init, str) else None
    given = None if method else dense_or_sparse("init", init)
    given_weights = None if sample_weight is None else real_array("sample_weight", sample_weight)
    batch = Batch(device_for(matrix, given, given_weights))
    count, dim = matrix.shape
    _check_shape(count, dim, k, needs_rows=bool(method or max_iter))
    # Check the sizes first, so that a call too large for memory fails before any value is read.
    dtype = (
        np.float64 if is_wide(matrix.values if isinstance(matrix, SparseMatrix) else matrix) else np.float32
    )
    if isinstance(matrix, SparseMatrix):
        empty_on_host((k, dim), dtype, "the centres are dense, so drop unused columns or lower k")
    else:
        check_dense_size(batch.device, matrix, k, cosine=cosine)
    resident = dtype is np.float32 and any(
        isinstance(each, DeviceArray) for each in (matrix, given, given_weights)
    )
    empty_labels = partial(
        empty_result, batch.device if resident else None, (count,), np.int64, "cluster a sample of the rows"
    )
    labels = empty_labels()
    weights, heaviest = _weights(given_weights, count)
    start = None if given is None else _start(given, k, dim, cosine=cosine)

    data: Data = (
        SparseData(batch, matrix, weights, k, start, cosine=cosine)
        if isinstance(matrix, SparseMatrix)
        else DenseData(batch, matrix, weights, k, cosine=cosine)
    )
    start = None if start is None else data.start_of(start)
    data.keep()
    data.fit_scale(start)
    least_shift = tol * mean_variance(data) if tol and max_iter else 0.0
    rng = np.random.default_rng(seed)

    def assign(centres: Chunk) -> tuple[Array, Array]:
        found = np.empty(count, np.int64), np.empty(count)
        Lloyd(data, k).measure(centres, *found)
        return found

    def drawn() -> Chunk:
        if method == "random":
            return random_rows(data, k, rng)
        with progress_bar(progress, "seeds", k, brief=False) as advance:
            return plus_plus(data, k, rng, assign, advance)

    def attempt(found: AnyArray) -> _Fit:
        centres = drawn() if start is None else data.centres_of(start)
        lloyd = Lloyd(data, k)
        with progress_bar(progress, "iterations", max_iter, brief=False) as advance:
            n_iter = lloyd.run(centres, max_iter, least_shift, advance)
        return _Fit(centres, found, lloyd.measure(centres, found), n_iter)

    best = attempt(labels)
    for _ in range(n_init - 1 if method else 0):
        best = min(best, attempt(empty_labels()), key=lambda fit: fit.report.squares.sum())
    if method or max_iter:
        _check_filled(best.report, cosine=cosine, weighted=weights is not None)
    centres = data.restored(data.values_of(best.centres))
    inertia = float(best.report.squares.sum()) / data.scale**2 * heaviest / (2 if cosine else 1)
    return Clustering(
        copy_on_device(batch.device, centres) if resident else centres, best.labels, inertia, best.n_iter
    )


def _check_shape(count: int, dim: int, k: int, *, needs_rows: bool) -> None:
    if not dim or not 0 < count <= MAX_ITEMS:
        raise ValueError(f"x must have columns, and 1 to {MAX_ITEMS:,} rows, got shape {(count, dim)}")
    if needs_rows and k > count:
        raise ValueError(f"k is {k:,}, and x has only {count:,} rows")


def _weights(given: AnyArray | None, count: int) -> tuple[Array | None, float]:
    """Check the rows' weights, and give them divided by the largest, along with that largest weight.

    Weights that are all equal come back as None.
    """
    if given is None:
        return None, 1.0
    if given.shape not in ((count,), ()):
        raise ValueError(f"sample_weight must have shape ({count},), one for each row, got {given.shape}")
    weights = np.asarray(given, np.float64)
    refuse_first("sample_weight", weights, is_negative_or_not_finite, NON_NEGATIVE)
    if not (heaviest := float(weights.max())):
        raise ValueError("sample_weight must have a weight above zero")
    return (None if weights.min() == heaviest else weights / heaviest), heaviest


def _start(given: AnyArray | SparseMatrix, k: int, dim: int, *, cosine: bool) -> Array:
    if given.shape != (k, dim):
        raise ValueError(f"init must have shape ({k}, {dim}), one centre a row, got {given.shape}")
    start = given.to_dense() if isinstance(given, SparseMatrix) else np.asarray(given)
    refuse_non_finite("init", start)
    if cosine and not (directed := start.any(axis=1)).all():
        raise ValueError(f"row {directed.argmin()} of init is zero, so it has no direction")
    return start


def _check_filled(report: Report, *, cosine: bool, weighted: bool) -> None:
    filled, k = np.count_nonzero(report.weights), len(report.weights)
    what = ("distinct directions" if cosine else "distinct rows") + (" with weight" if weighted else "")
    if not filled:
        raise ValueError("every row of x that has weight is zero, so none has a direction to cluster by")
    if filled < k:
        cause = f"may have too few {what}" if report.squares.any() else f"has only {filled:,} {what}"
        warnings.warn(f"only {filled:,} of the {k:,} clusters have rows; x {cause}", stacklevel=3)
