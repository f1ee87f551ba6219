"""Overwriting the scores of rows of another width: the host side of `wgsl/distance/mask.wgsl`."""

from ..inputs.arrays import AnyArray
from ..inputs.values import stage_values
from ..runtime.limits import ceil_div
from ..runtime.memory.buffers import Buffer
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import Batch
from ..tiles.destination import Destination, Writer
from ..tiles.layout import Block, Placement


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
            threads = self._batch.tuning.elementwise_threads
            across = ceil_div(placement.columns, threads)
            self._batch.launch(
                kernel("distance/mask", threads=threads),
                {"widths": widths.buffer, "scores": output},
                groups=(placement.end_row - placement.first_row) * across,
                params={**placement.params, **self._params, "across": across, "widths_offset": widths.offset},
            )

        self._inner.write(block, write_and_mask)

    def finish(self) -> None:
        self._inner.finish()
