"""Matrix products by the tile loop: the host side of `wgsl/product.wgsl` and `wgsl/splits.wgsl`."""

from dataclasses import replace
from typing import NamedTuple

from ..metrics.table import METRICS
from ..runtime.buffers import Buffer, Span
from ..runtime.launcher import Batch
from ..runtime.limits import ceil_div
from ..runtime.shaders import kernel
from ..tiles.tiling import TERMS_PER_RESULT

_PRODUCT = replace(METRICS["dot"], finish="sum", rescue=None)
_TILE = _PRODUCT.tile
# Both sides of a `Matrix` are multiples of this.
PADDING = _TILE.step

# A product with fewer tiles than this splits its depth, into parts of at least so many steps.
_BUSY_GROUPS = 768
_LEAST_STEPS = 8
_QUADS_PER_SUM = 16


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
    """Records products in a batch, and submits whenever they come to a submission's worth."""

    def __init__(self, batch: Batch) -> None:
        self.terms = 0
        self._batch = batch
        self._submitted_terms = 0
        words = min(_BUSY_GROUPS * _TILE.height * _TILE.width, batch.device.limits.page_words)
        self._partials = batch.scratch(words)

    def multiply(self, left: Matrix, right: Matrix, output: Buffer, *, adding: bool = False) -> Matrix:
        """Write or add the transpose of `left` times `right`."""
        result, steps = Matrix(output, left.columns, right.columns), left.rows // _TILE.step
        tiles = ceil_div(result.rows, _TILE.height) * ceil_div(result.columns, _TILE.width)
        splits = min(_BUSY_GROUPS // tiles, steps // _LEAST_STEPS, self._partials.words // result.span.words)
        if splits < 2:
            self._launch("add" if adding else "store", left, right, output, steps)
            return result
        split_steps, quads = ceil_div(steps, splits), result.span.words // 4
        self._launch("store", left, right, self._partials.buffer, split_steps)
        self._batch.launch(
            kernel("splits"),
            reads=[self._partials.buffer],
            writes=[output],
            groups=ceil_div(quads, _QUADS_PER_SUM),
            params={"quads": quads, "splits": ceil_div(steps, split_steps), "adding": int(adding)},
        )
        return result

    def divide(self, dividend: Matrix, left: Matrix, right: Matrix, output: Buffer, floor: float) -> Matrix:
        """Write `dividend` over that product, which is first raised to `floor`."""
        self._launch("divide", left, right, output, left.rows // _TILE.step, dividend.buffer, floor)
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
        steps = left.rows // _TILE.step
        tile_rows, tile_columns = ceil_div(left.columns, _TILE.height), ceil_div(right.columns, _TILE.width)
        terms = tile_rows * _TILE.height * tile_columns * _TILE.width * (left.rows + TERMS_PER_RESULT)
        if self.terms + terms - self._submitted_terms > self._batch.device.limits.submission_terms:
            self._batch.submit_paced()
            self._submitted_terms = self.terms
        self.terms += terms
        self._batch.launch(
            kernel("product", metric=_PRODUCT, tile=_TILE, blocks=1, ending=ending),
            reads=[left.buffer, right.buffer, dividend or left.buffer],
            writes=[output],
            groups=tile_rows * tile_columns * ceil_div(steps, split_steps),
            params={
                "rows": left.columns,
                "columns": right.columns,
                "left_stride": left.stride_quads,
                "right_stride": right.stride_quads,
                "tile_rows": tile_rows,
                "tile_columns": tile_columns,
                "steps": steps,
                "split_steps": split_steps,
                "floor": floor,
            },
        )
