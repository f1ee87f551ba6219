"""The matrix of distances or scores, where an operand is sparse."""

import copy
from typing import Any

import numpy as np

from ..inputs.arrays import AnyArray, check_out, empty_result
from ..metrics.spec import MetricSpec
from ..runtime.array import DeviceArray, device_for, overwriting
from ..runtime.flags import flag
from ..runtime.submit.launcher import Batch
from ..sparse.pairs import SparsePairs
from ..sparse.rows import sparse_operands
from ..tiles.destination import destination_for
from ..tiles.layout import Condensed, Dense

SIZE_ADVICE = "pass a np.memmap as out=, work on slices of the rows, or use knn if the nearest will do"


def sparse_distances(
    inputs: dict[str, Any],
    metric: MetricSpec,
    out: AnyArray | None = None,
    progress: bool | None = None,
    advice: str = SIZE_ADVICE,
) -> AnyArray:
    """The result is condensed if there is one input."""
    batch, fresh, progress = Batch(device_for(*inputs.values(), out)), out is None, flag("progress", progress)
    operands = sparse_operands(metric, batch.device, inputs)
    left, right = operands[0], copy.copy(operands[-1])  # each side holds a chunk of its own
    layout = Dense(left.count, right.count) if len(inputs) > 1 else Condensed(left.count)
    shape = layout.shape[-len(left.matrix.shape) :]
    if out is None:
        resident = any(isinstance(value, DeviceArray) for value in inputs.values())
        out = empty_result(batch.device if resident else None, shape, np.float32, advice)
    else:
        dense = {name: value for name, value in inputs.items() if isinstance(value, np.ndarray | DeviceArray)}
        check_out(out, shape, np.dtype(np.float32), **dense)
    if out.size:
        with overwriting(out):
            destination = destination_for(batch, layout, out, fresh=fresh)
            SparsePairs(batch, metric, left, right, search=False).run(layout, destination, progress)
    return out
