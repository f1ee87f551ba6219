"""Distances between all pairs of rows: `cdist` and `pdist`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray, check_out, check_width, empty_result, real_matrices, real_matrix
from ..inputs.bits import packed_bits
from ..inputs.sparse import is_sparse
from ..metrics.custom import Metric
from ..metrics.resolution import operand_rows, resolve_metric, sparse_metric
from ..runtime.array import DeviceArray, device_for, overwriting
from ..runtime.flags import flag
from ..runtime.submit.launcher import Batch
from ..tiles.all_pairs import AllPairs
from ..tiles.destination import destination_for
from ..tiles.layout import Condensed, Dense, Layout
from .range_check import range_checked_afterwards
from .recorded_pairs import is_small, run_small
from .sparse_distances import SIZE_ADVICE, sparse_distances


def cdist(
    XA: ArrayLike,
    XB: ArrayLike,
    metric: str | Metric = "euclidean",
    *,
    out: AnyArray | None = None,
    packed: bool | int = False,
    progress: bool | None = None,
    **kwargs: Any,
) -> AnyArray:
    """Compute the distance from each row of `XA` to each row of `XB`.

    Parameters
    ----------
    XA : array_like or sparse matrix, (n, d)
    XB : array_like or sparse matrix, (m, d)
    metric : str or Metric
        The name of one of SciPy's metrics, "dot" (minus the inner product), "haversine", or your own
        `Metric`. Sparse and packed rows take only some of the names.
    out : ndarray or DeviceArray, (n, m), optional
        Where to write the result, such as a memmap. It may be float32 or float64.
    packed : bool or int
        True if the rows are bytes from `np.packbits`, or the number of bits if they leave the last byte
        partly empty.
    progress : bool, optional
        Whether to show a progress bar. By default long work shows one on a terminal.
    **kwargs
        The metric's options: the power `p`, the columns' weights `w`, their variances `V` or their inverse
        covariance `VI`. For a `Metric`, new values of its `params`.

    Returns
    -------
    array, (n, m)
        `out` if it is given. Otherwise float32, and on the device if an input is.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> wk.cdist([[0, 0], [1, 1]], [[3, 4], [1, 0]], "cityblock").tolist()
    [[7.0, 1.0], [5.0, 1.0]]
    """
    if is_sparse(XA) or is_sparse(XB):
        return sparse_distances({"XA": XA, "XB": XB}, sparse_metric(metric, kwargs, packed), out, progress)
    inputs = real_matrices(XA=XA, XB=XB)
    return _distances(inputs, Dense(*map(len, inputs.values())), metric, kwargs, out, packed, progress)


def pdist(
    X: ArrayLike,
    metric: str | Metric = "euclidean",
    *,
    out: AnyArray | None = None,
    packed: bool | int = False,
    progress: bool | None = None,
    **kwargs: Any,
) -> AnyArray:
    """Compute the distance between every two rows of `X`, giving each pair once.

    Parameters
    ----------
    X : array_like or sparse matrix, (n, d)
    metric : str or Metric
        As in `cdist`.
    out : ndarray or DeviceArray, (n * (n - 1) / 2,), optional
        Where to write the result, such as a memmap. It may be float32 or float64.
    packed, progress, **kwargs
        As in `cdist`.

    Returns
    -------
    array, (n * (n - 1) / 2,)
        The pairs i < j, in the order (0, 1), (0, 2), ..., (1, 2), ..., which `squareform` turns into a
        matrix. It is `out` if that is given. Otherwise it is float32, and on the device if `X` is.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> wk.pdist([[0, 0], [1, 1], [3, 4]], "cityblock").tolist()
    [2.0, 7.0, 5.0]
    """
    if is_sparse(X):
        return sparse_distances({"X": X}, sparse_metric(metric, kwargs, packed), out, progress)
    points = real_matrix("X", X)
    return _distances({"X": points}, Condensed(len(points)), metric, kwargs, out, packed, progress)


def _distances(
    inputs: dict[str, AnyArray],
    layout: Layout,
    metric_argument: object,
    options: dict[str, Any],
    out: AnyArray | None,
    packed: bool | int,
    progress: bool | None,
) -> AnyArray:
    device = device_for(*inputs.values(), out)
    check_width(device, **inputs)
    bits, fresh = packed_bits(packed, inputs, device.max_dim), out is None
    if out is not None:
        check_out(out, layout.shape, np.dtype(np.float32), **inputs)
    else:
        resident = any(isinstance(array, DeviceArray) for array in inputs.values())
        out = empty_result(device if resident else None, layout.shape, np.float32, SIZE_ADVICE)
    metric = resolve_metric(metric_argument, options, list(inputs.values()), bits)
    if out.size == 0:
        return out
    operands = operand_rows(metric, device, bits, **inputs)
    if isinstance(out, np.ndarray) and not flag("progress", progress) and is_small(device, operands, out):
        run_small(device, metric, layout, operands, out)
        return out
    batch = Batch(device)
    destination = destination_for(batch, layout, out, fresh=fresh)
    with overwriting(out), range_checked_afterwards(operands, layout, out):
        AllPairs(batch, metric, operands[0], operands[-1], layout).run(destination, progress)
    return out
