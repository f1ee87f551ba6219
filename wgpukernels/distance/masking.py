"""Overwriting the scores of rows whose width is not the query's: the host side of `wgsl/mask.wgsl`."""

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arguments import AnyArray, real_array
from ..inputs.rows import stage_values
from ..runtime.buffers import Buffer
from ..runtime.launcher import Batch
from ..runtime.limits import ceil_div
from ..runtime.shaders import kernel
from ..tiles.destination import Destination, Writer
from ..tiles.layout import Block, Placement

_THREADS = 256


def row_widths(dims: ArrayLike, vectors: AnyArray) -> AnyArray:
    widths, (rows, columns) = real_array("dims", dims), vectors.shape
    if widths.shape != (rows,):
        raise ValueError(f"dims must have shape ({rows},), one width for each vector, got {widths.shape}")
    if isinstance(widths, np.ndarray):
        for row in np.flatnonzero(~((widths >= 0) & (widths <= columns) & (widths == np.floor(widths))))[:1]:
            raise ValueError(f"dims[{row}] is {widths[row]}, and must be a whole number from 0 to {columns}")
    return widths


class Masked:
    """A `Destination` that puts `invalid` in the columns whose entry in `widths` is not `width`."""

    def __init__(
        self, batch: Batch, inner: Destination, widths: AnyArray, width: int, invalid: float
    ) -> None:
        self._batch = batch
        self._inner = inner
        self._widths = widths
        self._params = {"width": float(width), "invalid": invalid}
        self.block_items = inner.block_items

    def write(self, block: Block, writer: Writer) -> None:
        widths = stage_values(self._batch, "dims", self._widths, range(1), block.columns)

        def write_and_mask(output: Buffer, placement: Placement) -> None:
            writer(output, placement)
            across = ceil_div(placement.columns, _THREADS)
            self._batch.launch(
                kernel("mask"),
                reads=[widths.buffer],
                writes=[output],
                groups=(placement.end_row - placement.first_row) * across,
                params={**placement.params, **self._params, "across": across, "widths_offset": widths.offset},
            )

        self._inner.write(block, write_and_mask)

    def finish(self) -> None:
        self._inner.finish()
