"""How well each row fits its cluster: `silhouette_samples`."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray, option_table
from ..inputs.foreign import host_array
from ..inputs.rows import Rows
from ..metrics.custom import Metric
from ..metrics.spec import Family, MetricSpec
from ..reduction.functions import refuse_unless_finite
from ..runtime.array import DeviceArray, copy_on_device, device_for, empty_on_device, reshaped
from ..runtime.host import Array
from ..runtime.progress import progress_bar
from ..runtime.submit.launcher import Batch
from ..selection.topk import topk
from ..sparse.rows import SparseRows
from ..tiles.destination import destination_for
from ..tiles.layout import Block, Dense
from .directions import dense_directions, sparse_directions
from .reducing.groups import Groups, most_groups
from .reducing.job import Job, Operands, read_operands
from .reducing.table import REDUCTIONS, Term
from .reducing.totals import reduce_rows

# A silhouette divides by mean distances. Below this, the fixed error of cosine distances would show in it.
_LEAST_ANGULAR_MEAN = 0.01


def silhouette_samples(
    x: ArrayLike,
    labels: ArrayLike,
    metric: str | Metric = "euclidean",
    *,
    packed: bool | int = False,
    progress: bool | None = None,
    **kwargs: Any,
) -> AnyArray:
    """Score how much nearer each row is to its own cluster than to any other.

    With a its mean distance from the other rows of its cluster, and b its least mean distance from the rows
    of another cluster, a row's silhouette is (b - a) / max(a, b). Their mean scores the whole clustering.

    Parameters
    ----------
    x : array_like or sparse matrix, (n, d)
    labels : array_like, (n,)
        Each row's cluster, as a number or a name. There must be from 2 to n - 1 clusters. As in scikit-learn,
        -1 is a cluster like any other.
    metric, packed, **kwargs
        As in `knn`.
    progress : bool, optional
        Whether to show a progress bar. By default long work shows one on a terminal.

    Returns
    -------
    float32 array, (n,)
        From -1 to 1 if no distance is negative, and 0 for a row that is alone in its cluster. It is on the
        device if an input is.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> wk.silhouette_samples([[0], [1], [4], [8]], ["a", "a", "b", "c"]).astype(float).round(2).tolist()
    [0.75, 0.67, 0.0, 0.0]
    """
    batch = Batch(device := device_for(x, labels))
    spec, (rows, _) = read_operands(device, metric, kwargs, packed, x=x)
    clusters = _numbered(labels, rows.count, min(rows.count - 1, most_groups(device.limits)))
    own, other = means = _mean_distances(batch, spec, rows, clusters, progress)
    if spec.family.is_angular and (is_close := means.max(axis=0) < _LEAST_ANGULAR_MEAN).any():
        squared, (directions, _) = read_operands(
            device, "sqeuclidean", {}, False, x=_directions(spec, rows, kwargs)
        )
        means[:, is_close] = _mean_distances(batch, squared, directions, clusters, progress)[:, is_close]
    larger, has_others = means.max(axis=0), np.bincount(clusters)[clusters] > 1
    scores = np.divide(
        other - own, larger, out=np.zeros(rows.count, np.float32), where=(larger != 0) & has_others
    )
    is_resident = isinstance(x, DeviceArray) or isinstance(labels, DeviceArray)
    return copy_on_device(device, scores) if is_resident else scores


def _numbered(labels: ArrayLike, rows: int, most: int) -> Array:
    given = host_array("labels", labels)
    if given.shape != (rows,):
        raise ValueError(f"labels must have shape ({rows},), one for each row of x, got {given.shape}")
    try:
        if (is_missing := given != given).any():
            raise ValueError(f"labels[{is_missing.argmax()}] is NaN, and every row needs a cluster")
        names, numbers = np.unique(given, return_inverse=True)
    except TypeError as error:
        raise TypeError(f"labels must be all numbers or all names, with none missing: {error}") from None
    if not 2 <= len(names) <= most:
        raise ValueError(
            f"labels must name from 2 to {max(most, 2):,} clusters, and fewer than the {rows:,} rows of x; "
            f"got {len(names):,}"
        )
    return numbers


def _as_searched(metric: MetricSpec) -> MetricSpec:
    """Give the metric with the values that a search has in place of NaN, as for the cosine of a zero row."""
    sparse = metric.sparse and metric.sparse._replace(
        finish=metric.sparse.search_finish or metric.sparse.finish
    )
    return replace(
        metric, formula=metric.formula._replace(finish=metric.search_formula.finish), sparse=sparse
    )


def _directions(metric: MetricSpec, rows: Rows | SparseRows, options: dict[str, Any]) -> Any:
    if isinstance(rows, SparseRows):
        return sparse_directions(rows.matrix)
    weights = None if options.get("w") is None else option_table("w", options["w"], (rows.dim,))
    return dense_directions(np.asarray(rows.array), weights, centred=metric.family is not Family.COSINE)


def _mean_distances(
    batch: Batch, metric: MetricSpec, rows: Rows | SparseRows, clusters: Array, progress: bool | None
) -> Array:
    """Give the rows' mean distances from the rest of their own clusters, and from the nearest others."""
    operands: Operands
    if isinstance(rows, Rows):
        refuse_unless_finite("x", rows.array)
        operands = (kept := rows.kept(batch.device)), kept
    else:
        rows.matrix.refuse_non_finite()
        operands = rows, rows
    groups, term = Groups.labelled(clusters), Term("d", skips_own=True)
    with progress_bar(progress, "pairs", rows.count**2, brief=False) as advance:
        job = Job(batch, _as_searched(metric), operands, groups, REDUCTIONS["mean"], term, advance)
        means = np.hstack(
            [_own_and_nearest(job, part, clusters[part.start : part.stop]) for part in job.parts()]
        )
    if not (finite := np.isfinite(means).all(axis=0)).all():
        raise ValueError(
            f"the distances from row {finite.argmin()} of x hold NaN, or add up to more than float32's 3.4e38"
        )
    return means


def _own_and_nearest(job: Job, rows: range, clusters: Array) -> Array:
    """Only three of each row's mean distances leave the device: its own cluster's, and the two least."""
    batch, layout = job.batch, Dense(len(rows), job.groups.count)
    means = empty_on_device(batch.device, layout.shape, np.float32, "use fewer clusters")
    block = Block(range(layout.rows), range(layout.columns))
    reduce_rows(job, rows, destination_for(batch, layout, means), block)
    own = np.asarray(reshaped(means, (means.size,))[np.arange(len(rows)) * layout.columns + clusters])
    least, nearest = map(np.asarray, topk(means, 2, largest=False))
    other, sizes = np.where(nearest[:, 0] == clusters, least[:, 1], least[:, 0]), job.groups.sizes[clusters]
    return np.stack([own * (sizes / np.maximum(sizes - 1, 1)), other])  # the row itself is not counted
