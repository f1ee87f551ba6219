"""Matrix products by the tile loop: the host side of `wgsl/factorization/product.wgsl` and `splits.wgsl`."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..metrics.formulas import PRODUCT
from ..runtime.limits import ceil_div
from ..runtime.memory.buffers import Buffer, Span
from ..runtime.memory.storage import upload_table
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import VALUE_TERMS, Batch
from ..runtime.tuning.table import TILE_STEP
from ..tiles.tile_loop import TileLoop

# Both sides of a `Matrix` are multiples of this.
PADDING = TILE_STEP

# A product with fewer squares of this side than _BUSY_SQUARES splits its depth, into parts of at least
# _LEAST_STEPS. That keeps the device busy, but it also sets the rounding error, so it is not tuned.
_SQUARE_SIDE = 64
_BUSY_SQUARES = 768
_LEAST_STEPS = 8
_QUADS_PER_SUM = 16

# The operands are not packed, so their rows have no stats.
_FORMULA = PRODUCT._replace(form=PRODUCT.form._replace(stats_words=0))


class Matrix(NamedTuple):
    """Row-major values at the start of a buffer, zero in the padding."""

    buffer: Buffer
    rows: int
    columns: int
    repeated: bool = False  # one stored row stands for them all

    @property
    def span(self) -> Span:
        return Span(self.buffer, 0, self.rows * self.columns)

    @property
    def stride_quads(self) -> int:
        return 0 if self.repeated else self.columns // 4


class Multiplier:
    """Records products in a batch."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        tiling = TileLoop.of(batch.tuning, _FORMULA, dim=0)  # the width changes nothing here
        self._tiling = tiling.on_float_units(batch.device.limits, batch.tuning, dim=0)
        words = min(_BUSY_SQUARES * _SQUARE_SIDE**2, batch.device.limits.chunk_words)
        self._partials = batch.scratch(words)
        self._working: dict[str, Span] = {}

    def working(self, purpose: str, words: int) -> Buffer:
        """Give memory that is shared by all who ask for it with one purpose."""
        if purpose not in self._working or self._working[purpose].words < words:
            self._working[purpose] = self.batch.scratch(words)
        return self._working[purpose].buffer

    @cached_property
    def ones(self) -> Buffer:
        return upload_table(self.batch.device, np.ones(PADDING, np.float32))

    def multiply(self, left: Matrix, right: Matrix, output: Buffer, *, adding: bool = False) -> Matrix:
        """Write or add the transpose of `left` times `right`."""
        result, steps = Matrix(output, left.columns, right.columns), left.rows // TILE_STEP
        squares = ceil_div(result.rows, _SQUARE_SIDE) * ceil_div(result.columns, _SQUARE_SIDE)
        splits = min(
            _BUSY_SQUARES // squares, steps // _LEAST_STEPS, self._partials.words // result.span.words
        )
        if splits < 2:
            self._launch("add" if adding else "store", left, right, output, steps)
            return result
        split_steps, quads = ceil_div(steps, splits), result.span.words // 4
        self._launch("store", left, right, self._partials.buffer, split_steps)
        self.batch.launch(
            kernel("factorization/splits"),
            {"partials": self._partials.buffer, "output": output},
            groups=ceil_div(quads, _QUADS_PER_SUM),
            group_terms=4 * _QUADS_PER_SUM * splits * VALUE_TERMS,
            params={"quads": quads, "splits": ceil_div(steps, split_steps), "adding": int(adding)},
        )
        return result

    def divide(self, dividend: Matrix, left: Matrix, right: Matrix, output: Buffer, floor: float) -> Matrix:
        """Write `dividend` over that product, which is first raised to `floor`."""
        self._launch("divide", left, right, output, left.rows // TILE_STEP, dividend.buffer, floor)
        return dividend._replace(buffer=output)

    def _launch(
        self,
        ending: str,
        left: Matrix,
        right: Matrix,
        output: Buffer,
        split_steps: int,
        dividend: Buffer | None = None,
        floor: float = 0.0,
    ) -> None:
        steps, tile = left.rows // TILE_STEP, self._tiling.tile
        tile_rows, tile_columns = ceil_div(left.columns, tile.height), ceil_div(right.columns, tile.width)
        patch_rows, patch_columns = self._tiling.patches(tile_rows, tile_columns)
        buffers = {"left": left.buffer, "right": right.buffer, "output": output}
        self.batch.launch(
            kernel("factorization/product", tiling=self._tiling, ending=ending),
            {**buffers, "dividend": dividend} if dividend else buffers,
            groups=patch_rows * patch_columns * ceil_div(steps, split_steps),
            group_terms=self._tiling.group_terms(split_steps * TILE_STEP),
            params={
                "rows": left.columns,
                "columns": right.columns,
                "left_stride": left.stride_quads,
                "right_stride": right.stride_quads,
                "tile_rows": tile_rows,
                "tile_columns": tile_columns,
                "patch_rows": patch_rows,
                "patch_columns": patch_columns,
                "steps": steps,
                "split_steps": split_steps,
                "floor": floor,
            },
        )
