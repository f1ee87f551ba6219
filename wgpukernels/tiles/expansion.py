"""Large Euclidean matrices by products: the host side of `wgsl/tiles/expand.wgsl` and its sampling kernels.

A product takes one instruction and a squared difference two. The device decides whether the data suits, so
the call never waits.
"""

import math
from functools import partial
from typing import NamedTuple

from ..inputs.chunk import Chunk
from ..inputs.rows import Rows
from ..metrics.formula import RELATIVE_BLOCKS, Form, relative_error
from ..metrics.formulas import PRODUCT
from ..metrics.spec import Family, MetricSpec
from ..runtime.limits import ceil_div
from ..runtime.memory.buffers import Buffer
from ..runtime.shaders.templates import Params, kernel, trusted_kernel
from ..runtime.submit.launcher import Batch
from ..runtime.submit.pacing import Pace
from ..runtime.tuning.table import Tuning
from .packing import LEFT, RIGHT, Packed
from .tile_loop import TileLoop, panel_buffers

_LONGEST_ROW = 16_384  # redoing pairs stays inside lavapipe's loop budget
_SAMPLED_ROWS = 32

_FORMULA = PRODUCT._replace(
    form=Form("shifted.wgsl", grid_step="step_for({})", halves_part="shifted_halves.wgsl"),
    finish="fma(-2.0, sum, both_norms(row_stats, column_stats))",
    blocks=RELATIVE_BLOCKS,
)


class Shifted(NamedTuple):
    """Rows as they lie, and packed around the origin with their squared norms as stats."""

    chunk: Chunk
    packed: Packed


def _least_share(tiling: TileLoop, dim: int, *, squared: bool) -> float:
    """Give the share of |a|² + |b|² that a square must reach to be within the error bound.

    Beside the product's error, and in units of 2^-24 of those norms, the norms are off by at most d / 32, and
    the shift, the partial sums and the root by under 32 together.
    """
    allowed = relative_error(dim) * (1 if squared else 2)
    return (tiling.product_error(dim) + (dim / 32 + 32) * 2.0**-24) / allowed


def _places(left: Chunk, right: Chunk) -> Params:
    return {
        "left_offset": left.offset,
        "left_stride": left.stride,
        "right_offset": right.offset,
        "right_stride": right.stride,
    }


class Expansion:
    """One call's origin, and its count of the sampled pairs that cancel around that."""

    @staticmethod
    def suits(tuning: Tuning, metric: MetricSpec, dim: int) -> bool:
        return (
            metric.family in (Family.EUCLIDEAN, Family.SQUARED_EUCLIDEAN)
            and max(tuning.expansion_dim, 1) <= dim <= _LONGEST_ROW
            # A tile must have a mirror image, or `cdist(X, X)` would not be symmetric.
            and tuning.tile_height == tuning.tile_width
        )

    def __init__(self, batch: Batch, metric: MetricSpec, left: Rows, right: Rows) -> None:
        self._batch = batch
        self._squared = metric.family is Family.SQUARED_EUCLIDEAN
        share_of = partial(_least_share, dim=left.dim, squared=self._squared)
        in_registers = TileLoop.of(batch.tuning, _FORMULA, left.dim, may_unroll=True)
        on_units = in_registers.on_float_units(batch.device.limits, batch.tuning, left.dim)
        redoes_more = share_of(on_units) > max(share_of(in_registers), batch.tuning.expansion_units_share)
        self.tiling = in_registers if redoes_more else on_units
        self._least_share = share_of(self.tiling)
        self._sampled = batch.scratch(1 + left.dim).buffer
        first, second = self._sample(left, LEFT), self._sample(right, RIGHT)
        buffers = {"left": first.buffer, "right": second.buffer, "sampled": self._sampled}
        params = {**_places(first, second), "dim": left.dim, "least_share": self._least_share}
        threads = batch.tuning.elementwise_threads
        origin = kernel("tiles/sample_origin", rows=_SAMPLED_ROWS, threads=threads)
        batch.launch(origin, buffers, groups=ceil_div(left.dim, threads), params=params)
        batch.launch(
            kernel("tiles/count_cancelled", rows=_SAMPLED_ROWS), buffers, groups=_SAMPLED_ROWS, params=params
        )

    def _sample(self, rows: Rows, side: int) -> Chunk:
        """The two sides take alternate rows, so that `cdist(X, X)` does not sample a row against itself."""
        parts = rows.partition(self._batch.device.limits).parts(rows.count)
        spread = rows.stage(self._batch, max(parts, key=len)).sample(2 * _SAMPLED_ROWS)
        if spread.rows < 2 * _SAMPLED_ROWS:  # repeat one row; a poor sample costs only time
            return spread._replace(stride=0)
        return spread.part(range(side, spread.rows))._replace(stride=2 * spread.stride)

    def shift(self, chunk: Chunk, side: int) -> Shifted:
        most = int(self._batch.tuning.expansion_cancelled_share * _SAMPLED_ROWS**2)
        packed = self.tiling.pack(
            self._batch, chunk, side, {"sampled": self._sampled}, {"most_cancelled": most}
        )
        return Shifted(chunk, packed)

    def launch(
        self, left: Shifted, right: Shifted, output: Buffer, tiles: tuple[int, int], params: Params
    ) -> tuple[Buffer, Pace | None]:
        """Write the tiles that suit. Gives a word for each tile, set if it was declined, and the pace."""
        declined = self._batch.scratch(math.prod(tiles)).buffer
        depth = self.tiling.depth(left.chunk.dim)
        pace = self._batch.launch(
            trusted_kernel("tiles/expand", tiling=self.tiling, squared=self._squared),
            {
                **panel_buffers(left.packed, right.packed),
                "left_rows": left.chunk.buffer,
                "right_rows": right.chunk.buffer,
                "declined": declined,
                "output": output,
            },
            groups=self.tiling.workgroups(*tiles),
            group_terms=self.tiling.group_terms(depth),
            params={
                **params,
                **self.tiling.params(depth),
                **_places(left.chunk, right.chunk),
                "rows": left.chunk.rows,
                "least_share": self._least_share,
            },
        )
        return declined, pace
