"""Values as the kernels read them when rows do not matter: one run at a time."""

import numpy as np

from ..runtime.array import DeviceArray, location
from ..runtime.buffers import Span
from ..runtime.launcher import Batch
from ..runtime.transfer import upload
from .arrays import AnyArray, narrow


def stage_values(batch: Batch, name: str, array: AnyArray, rows: range, columns: range) -> Span:
    """Give whole rows along an array's last axis, or some columns of one row, as one run of values."""
    length = array.shape[-1]
    if isinstance(array, DeviceArray):
        storage, words = location(array)
        return storage.window(
            batch, words[rows[0] * length + columns.start : rows[-1] * length + columns.stop]
        )
    span = batch.scratch(len(rows) * len(columns))
    if len(rows) == 1:
        row = array[np.unravel_index(rows[0], array.shape[:-1])][columns.start : columns.stop]
        upload(batch, lambda part: narrow(name, row[part]), range(len(row)), 1, span)
    else:
        matrix = array.reshape(-1, length)
        upload(batch, lambda part: narrow(name, matrix[part]), rows, length, span)
    return span
