"""One number from each row's distances: `cdist_reduce`."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray, empty_result, real_array
from ..inputs.ids import whole_numbers
from ..inputs.rows import Rows
from ..inputs.scalars import one_of
from ..metrics.custom import Metric
from ..runtime.array import DeviceArray, device_for, reshaped
from ..runtime.limits import Limits
from ..runtime.progress import progress_bar
from ..runtime.submit.launcher import Batch
from ..tiles.destination import destination_for
from ..tiles.layout import Block, Dense
from .reducing.groups import Groups, most_groups
from .reducing.job import Job, read_operands
from .reducing.table import REDUCTIONS, Term
from .reducing.totals import reduce_rows


def cdist_reduce(
    XA: ArrayLike,
    XB: ArrayLike,
    metric: str | Metric = "euclidean",
    *,
    reduce: str = "sum",
    apply: str = "d",
    values: ArrayLike | None = None,
    params: Mapping[str, float] | None = None,
    groups: ArrayLike | None = None,
    packed: bool | int = False,
    progress: bool | None = None,
    **kwargs: Any,
) -> AnyArray:
    """Reduce the distances from each row of `XA` to all the rows of `XB`, without storing them.

    Parameters
    ----------
    XA : array_like or sparse matrix, (n, d)
    XB : array_like or sparse matrix, (m, d)
    metric, packed, **kwargs
        As in `cdist`.
    reduce : {"sum", "mean", "min", "max", "logsumexp"}
        How a row's terms are combined. With no terms these give 0, NaN, inf, -inf and -inf.
    apply : str
        A pair's term, as a WGSL expression in its distance `d`, in `v` and in `params`.
    values : array_like, (m,), optional
        The value of `v` for each row of `XB`, such as its weight.
    params : dict, optional
        Numbers that `apply` can name. New values compile nothing.
    groups : array_like of int, (m,), optional
        A label from 0 for each row of `XB`. Each group is then reduced by itself.
    progress : bool, optional
        Whether to show a progress bar. By default long work shows one on a terminal.

    Returns
    -------
    float32 array, (n,) or (n, groups.max() + 1)
        It is on the device if an input is. A NaN term makes its result NaN.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> x = [[0], [1], [5]]
    >>> wk.cdist_reduce(x, x, reduce="max").tolist()
    [5.0, 4.0, 5.0]
    >>> wk.cdist_reduce(x, x, apply="f32(d <= r)", params={"r": 1}, groups=[0, 0, 1]).tolist()
    [[2.0, 0.0], [2.0, 0.0], [0.0, 1.0]]
    """
    reduction, arguments = REDUCTIONS[one_of("reduce", reduce, tuple(REDUCTIONS))], (XA, XB, values, groups)
    batch = Batch(device := device_for(*arguments))
    spec, operands = read_operands(device, metric, kwargs, packed, XA=XA, XB=XB)
    rows, columns = (each.count for each in operands)
    term = Term(apply, params, None if values is None else _column_values(values, columns))
    if values is None and re.search(r"(?<![\w.])v\b", term.expressions.codes["apply"]):
        raise ValueError("apply names v, so it needs values=, with one for each row of XB")
    if apply != "d":  # the default needs no check
        term.expressions.probe(device, f"apply={apply!r}")
    grouped = Groups(np.array([columns])) if groups is None else _labelled(device.limits, groups, columns)

    layout, resident = Dense(rows, grouped.count), any(isinstance(each, DeviceArray) for each in arguments)
    out = empty_result(device if resident else None, layout.shape, np.float32, "work on slices of XA")
    destination = destination_for(batch, layout, out, fresh=True)
    with progress_bar(progress, "pairs", rows * columns, brief=False) as advance:
        job = Job(batch, spec, operands, grouped, reduction, term, advance)
        for part in job.parts():
            reduce_rows(job, part, destination, Block(part, range(grouped.count)))
        destination.finish()
    if groups is not None:
        return out
    return reshaped(out, (rows,)) if isinstance(out, DeviceArray) else out[:, 0]


def _column_values(values: ArrayLike, columns: int) -> Rows:
    array = real_array("values", values)
    _check_length("values", array, columns)
    return Rows("values", reshaped(array, (columns, 1)) if isinstance(array, DeviceArray) else array[:, None])


def _labelled(limits: Limits, groups: ArrayLike, columns: int) -> Groups:
    labels = whole_numbers("groups", groups)
    _check_length("groups", labels, columns)
    if labels.max(initial=0) >= most_groups(limits):
        raise ValueError(
            f"groups holds {labels.max():,}, and labels must be below {most_groups(limits):,}; "
            "number them from 0, as np.unique(groups, return_inverse=True)[1] does"
        )
    return Groups.labelled(labels)


def _check_length(name: str, array: AnyArray, columns: int) -> None:
    if array.shape != (columns,):
        raise ValueError(f"{name} must have shape ({columns},), one for each row of XB, got {array.shape}")
