"""How well each row fits its cluster: `silhouette_samples`."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray, any_array
from ..inputs.rows import Rows
from ..metrics.custom import Metric
from ..metrics.spec import MetricSpec
from ..reduction.functions import refuse_unless_finite
from ..runtime.array import DeviceArray, copy_on_device, device_for, empty_on_device, reshaped
from ..runtime.host import Array
from ..runtime.progress import progress_bar
from ..runtime.submit.launcher import Batch
from ..selection.topk import topk
from ..tiles.destination import destination_for
from ..tiles.layout import Block, Dense
from .reducing.groups import Groups, most_groups
from .reducing.job import Job, read_operands
from .reducing.table import REDUCTIONS, Term
from .reducing.totals import reduce_rows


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
        From -1 to 1, and 0 for a row that is alone in its cluster. It is on the device if an input is.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> wk.silhouette_samples([[0], [1], [4], [8]], ["a", "a", "b", "c"]).astype(float).round(2).tolist()
    [0.75, 0.67, 0.0, 0.0]
    """
    batch = Batch(device := device_for(x, labels))
    spec, operands = read_operands(device, metric, kwargs, packed, x=x)
    rows = operands[0]
    clusters = _numbered(labels, rows.count, min(rows.count - 1, most_groups(device.limits)))
    if isinstance(rows, Rows):
        refuse_unless_finite("x", rows.array)
        kept = rows.kept(device)
        operands = kept, kept
    else:
        rows.matrix.refuse_non_finite()
    groups, scores = Groups.labelled(clusters), np.empty(rows.count, np.float32)
    with progress_bar(progress, "pairs", rows.count**2, brief=False) as advance:
        job = Job(
            batch,
            _as_searched(spec),
            operands,
            groups,
            REDUCTIONS["mean"],
            Term("d", skips_own=True),
            advance,
        )
        for part in job.parts():
            scores[part.start : part.stop] = _scores(job, part, clusters[part.start : part.stop])
    is_resident = isinstance(x, DeviceArray) or isinstance(labels, DeviceArray)
    return copy_on_device(device, scores) if is_resident else scores


def _numbered(labels: ArrayLike, rows: int, most: int) -> Array:
    given = np.asarray(any_array("labels", labels))
    if given.shape != (rows,):
        raise ValueError(f"labels must have shape ({rows},), one for each row of x, got {given.shape}")
    try:
        names, numbers = np.unique(given, return_inverse=True)
    except TypeError as error:
        raise TypeError(f"labels must be all numbers or all names, with none missing: {error}") from None
    if not 2 <= len(names) <= most:
        raise ValueError(
            f"labels must name from 2 to {most:,} clusters for these {rows:,} rows, got {len(names):,}"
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


def _scores(job: Job, rows: range, clusters: Array) -> Array:
    """Only three of each row's mean distances leave the device: its own cluster's, and the two least."""
    batch, layout = job.batch, Dense(len(rows), job.groups.count)
    means = empty_on_device(batch.device, layout.shape, np.float32, "use fewer clusters")
    block = Block(range(layout.rows), range(layout.columns))
    reduce_rows(job, rows, destination_for(batch, layout, means), block)
    own = np.asarray(reshaped(means, (means.size,))[np.arange(len(rows)) * layout.columns + clusters])
    least, nearest = map(np.asarray, topk(means, 2, largest=False))
    other, sizes = np.where(nearest[:, 0] == clusters, least[:, 1], least[:, 0]), job.groups.sizes[clusters]
    if not (finite := np.isfinite(own) & np.isfinite(other)).all():
        row = rows[finite.argmin()]
        raise ValueError(
            f"the distances from row {row} of x hold NaN, or add up to more than float32's 3.4e38"
        )
    own = own * (sizes / np.maximum(sizes - 1, 1))  # the row itself is not counted
    larger = np.maximum(own, other)
    return np.asarray(
        np.divide(other - own, larger, out=np.zeros(len(rows)), where=(larger != 0) & (sizes > 1))
    )
