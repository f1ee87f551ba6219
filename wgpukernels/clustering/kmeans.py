"""`kmeans`."""

import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray, check_width, real_array, real_matrix, refuse_non_finite
from ..inputs.chunk import Chunk
from ..inputs.float32_conversion import Shift, float32_rows, is_wide
from ..inputs.row_checks import refuse_first
from ..inputs.rows import Rows, WideRows, check_range
from ..inputs.scalars import non_negative, one_of, positive_int, whole_number
from ..inputs.wide import wide_rows
from ..metrics.resolution import metric_name
from ..runtime.array import DeviceArray, copy_on_device, device_for
from ..runtime.flags import flag
from ..runtime.host import Array, empty_on_host
from ..runtime.launcher import Batch
from ..runtime.progress import progress_bar
from ..selection.lists import MAX_ITEMS
from .assignment import plan_shortlists
from .dataset import Dataset, unit_rows
from .lloyd import Lloyd, Run, mean_variance
from .means import most_centres
from .seeding import plus_plus, random_rows

_METRICS = ("euclidean", "cosine")
_INITS = ("k-means++", "random")


@dataclass(frozen=True, eq=False)
class Clustering:
    """`labels` gives each row's nearest of the `centers`.

    `inertia` is the weighted sum of their squared Euclidean distances, or of their cosine distances.
    """

    centers: AnyArray
    labels: AnyArray
    inertia: float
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
    """Cluster the rows of `x` (n, d) around `k` centres by Lloyd's algorithm, with scikit-learn's rules.

    `metric` is "euclidean" or "cosine". `init` is "k-means++", "random" or the starting centres (k, d), and
    the best of `n_init` drawn starts is kept. With `max_iter=0` the rows are only labelled.
    """
    matrix, k = real_matrix("x", x), positive_int("k", k)
    cosine = one_of("metric", metric_name(metric) or metric, _METRICS) == "cosine"
    n_init, max_iter = positive_int("n_init", n_init), whole_number("max_iter", max_iter, 0)
    tol, seed, progress = non_negative("tol", tol), whole_number("seed", seed, 0), flag("progress", progress)
    method = one_of("init", init, _INITS) if isinstance(init, str) else None
    given = None if method else real_matrix("init", init)
    given_weights = None if sample_weight is None else real_array("sample_weight", sample_weight)
    batch = Batch(device_for(matrix, given, given_weights))
    _check_shape(batch, matrix, k, needs_rows=bool(method or max_iter))
    weights, heaviest = _weights(given_weights, len(matrix))
    rows = float32_rows("row scale", x=matrix)[0] if cosine else _euclidean_rows(matrix)
    if k > (most := most_centres(batch.device.limits, rows.encoding.words(rows.dim + 3))):
        raise ValueError(f"k is {k:,}, and the limit for rows of {rows.dim:,} columns is {most:,}")
    start = None if given is None else _start(np.asarray(given), rows, k, cosine=cosine)
    labels = empty_on_host((len(matrix),), np.int64, "cluster a sample of the rows")

    plans = plan_shortlists(batch.device.limits, batch.tuning, k, rows.dim)
    data = Dataset(batch, rows, weights, max(plan.row_words(rows.dim) for plan in plans), cosine=cosine)
    data.fit_scale(start)
    least_shift = tol * mean_variance(data) if tol and max_iter else 0.0
    rng = np.random.default_rng(seed)

    def squares(centres: Chunk) -> Array:
        Lloyd(data, k, plans).measure(centres, squares=(found := np.empty(len(matrix))))
        return found

    def drawn() -> Chunk:
        if method == "random":
            return random_rows(data, k, rng)
        with progress_bar(progress, "seeds", k, brief=False) as advance:
            return plus_plus(data, k, rng, squares, advance)

    def attempt(found: Array) -> tuple[float, Run, Array]:
        centres = drawn() if start is None else data.centres_of(start)
        lloyd = Lloyd(data, k, plans)
        with progress_bar(progress, "iterations", max_iter, brief=False) as advance:
            run = lloyd.run(centres, max_iter, least_shift, advance)
        return lloyd.measure(run.centres, found), run, found

    best = attempt(labels)
    for _ in range(n_init - 1 if method else 0):
        best = min(best, attempt(np.empty_like(labels)), key=lambda each: each[0])
    square_sum, run, labels = best
    if run.distinct:
        _warn_of_few_rows(run.distinct, k, cosine=cosine, weighted=weights is not None)
    centres = _restored(data.values_of(run.centres), rows, cosine=cosine)
    inertia = square_sum / data.scale**2 * heaviest / (2 if cosine else 1)
    if centres.dtype == np.float32 and any(
        isinstance(each, DeviceArray) for each in (matrix, given, given_weights)
    ):
        place = partial(copy_on_device, batch.device)
        return Clustering(place(centres), place(labels), inertia, run.n_iter)
    return Clustering(centres, labels, inertia, run.n_iter)


def _check_shape(batch: Batch, matrix: AnyArray, k: int, *, needs_rows: bool) -> None:
    check_width(batch.device, x=matrix)
    if not matrix.size or len(matrix) > MAX_ITEMS:
        raise ValueError(f"x must have columns, and 1 to {MAX_ITEMS:,} rows, got shape {matrix.shape}")
    if needs_rows and k > len(matrix):
        raise ValueError(f"k is {k:,}, and x has only {len(matrix):,} rows")


def _weights(given: AnyArray | None, count: int) -> tuple[Array | None, float]:
    """Give the weights as shares of the largest, and that one."""
    if given is None:
        return None, 1.0
    if given.shape not in ((count,), ()):
        raise ValueError(f"sample_weight must have shape ({count},), one for each row, got {given.shape}")
    weights = np.asarray(given, np.float64)
    refuse_first(
        "sample_weight", weights, lambda some: ~np.isfinite(some) | (some < 0), "finite and at least 0"
    )
    if not (heaviest := float(weights.max())):
        raise ValueError("sample_weight must have a weight above zero")
    return (None if weights.min() == heaviest else weights / heaviest), heaviest


def _euclidean_rows(matrix: AnyArray) -> Rows:
    if not is_wide(matrix):
        return Rows("x", matrix)
    (rows,) = wide_rows({"x": matrix})
    assert isinstance(rows, WideRows)
    rows.checks_range = False  # the first pass finds a value that float32 cannot hold
    return rows


def _start(given: Array, rows: Rows, k: int, *, cosine: bool) -> Array:
    """Give the starting centres as the kernels take the rows."""
    if given.shape != (k, rows.dim):
        raise ValueError(f"init must have shape ({k}, {rows.dim}), one centre a row, got {given.shape}")
    refuse_non_finite("init", given)
    if cosine:
        if not (directed := given.any(axis=1)).all():
            raise ValueError(f"row {directed.argmin()} of init is zero, so it has no direction")
        return unit_rows(given)
    check_range("init", start := rows.transform(given) if rows.transform else given)
    return start


def _restored(centres: Array, rows: Rows, *, cosine: bool) -> Array:
    if cosine and is_wide(rows.array):
        return unit_rows(centres)
    return (
        centres + rows.transform.origin.astype(np.float64) if isinstance(rows.transform, Shift) else centres
    )


def _warn_of_few_rows(distinct: int, k: int, *, cosine: bool, weighted: bool) -> None:
    what = ("directions" if cosine else "rows") + (" with weight" if weighted else "")
    warnings.warn(
        f"x has only {distinct:,} distinct {what}, fewer than k={k:,}, so some clusters are empty",
        stacklevel=3,
    )
