"""Scaling rows to norm 1: `normalize`."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray, check_out, check_width, empty_result, real_rows
from ..inputs.float32_conversion import float32_rows
from ..inputs.rows import Rows
from ..metrics.formula import UNIT
from ..runtime.array import DeviceArray, device_for, location, overwriting
from ..runtime.host import Array, copy_in_parallel
from ..runtime.memory.buffers import Span
from ..runtime.memory.transfer import Downloads
from ..runtime.submit.launcher import Batch
from ..tiles.packing import prepare


def normalize(x: ArrayLike, *, out: AnyArray | None = None) -> AnyArray:
    """Scale a vector, or each row of a matrix, to a Euclidean norm of 1.

    Parameters
    ----------
    x : array_like, (d,) or (n, d)
        A zero row stays zero.
    out : ndarray or DeviceArray, optional
        Where to write the result, as float32 or float64. `out=x` works in place.

    Returns
    -------
    array, of the shape of `x`
        `out` if it is given. Otherwise float32, and on the device if `x` is.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> wk.normalize([[0, -4], [0, 0]]).round(3).tolist()
    [[0.0, -1.0], [0.0, 0.0]]
    """
    array = real_rows("x", x)
    device = device_for(array, out)
    check_width(device, x=array)
    if out is None:
        resident = isinstance(array, DeviceArray)
        out = empty_result(device if resident else None, array.shape, np.float32, "pass out=x")
    else:
        check_out(out, array.shape, np.dtype(np.float32), **({} if _is_same(array, out) else {"x": array}))
    if not out.size:
        return out
    (rows,) = float32_rows("row scale", x=array)
    with overwriting(None if _is_same(array, out) else out):
        _write_unit_rows(Batch(device), rows, out)
    return out


def _write_unit_rows(batch: Batch, rows: Rows, out: AnyArray) -> None:
    limits, downloads = batch.device.limits, Downloads(batch)
    most_words = limits.chunk_words if isinstance(out, DeviceArray) else limits.staging_words
    for part in rows.partition(limits).parts(most_words // rows.dim):
        unit = prepare(batch, rows.stage(batch, part), UNIT, padded=False)
        span = Span(unit.buffer, 0, len(part) * rows.dim)
        if isinstance(out, DeviceArray):
            storage, words = location(out)
            storage.copy_from(batch, span, words.start + part.start * rows.dim)
            batch.submit()
        else:
            downloads.push(span, partial(_store, np.atleast_2d(out)[part.start : part.stop]))
    downloads.finish()


def _store(target: Array, words: Array) -> None:
    copy_in_parallel(target, words.view(np.float32).reshape(target.shape))


def _is_same(x: AnyArray, out: object) -> bool:
    if isinstance(x, DeviceArray):
        return isinstance(out, DeviceArray) and location(x) == location(out)
    return isinstance(out, np.ndarray) and x.__array_interface__ == out.__array_interface__
