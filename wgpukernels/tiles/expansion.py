"""Large Euclidean matrices by products: the host side of `wgsl/survey.wgsl` and `wgsl/expand.wgsl`.

A product takes one instruction and a squared difference two. The device decides whether the data suits, so
the call never waits.
"""

from dataclasses import replace
from typing import NamedTuple

from ..inputs.rows import Chunk, Rows
from ..metrics.table import METRICS, Metric, relative_error
from ..runtime.buffers import Buffer
from ..runtime.launcher import Batch
from ..runtime.limits import ceil_div, round_up
from ..runtime.shaders import Params, kernel
from .packing import Packed, pack_with

# Smaller jobs and shorter rows do not repay the survey and a second packing of both operands.
_FEWEST_TERMS = 1 << 35
_FEWEST_ROWS = 1024
_SHORTEST_ROW = 256
_LONGEST_ROW = 16_384  # redoing pairs stays inside lavapipe's loop budget
_SAMPLED_ROWS = 32
# Redoing a pair takes about 30 times what expanding it saves.
_MOST_CANCELLED = _SAMPLED_ROWS**2 // 64
_SURVEY_THREADS = 256
_TEAM = 16

PRODUCTS = replace(
    METRICS["dot"], finish="fma(-2.0, sum, both_norms(row_note, column_note))", blocks=3, rescue=None
).unrolled_for(_SHORTEST_ROW)


class Moved(NamedTuple):
    """Rows as they lie, and packed around the origin with their squared norms as notes."""

    chunk: Chunk
    packed: Packed


def _least_share(dim: int, *, squared: bool) -> float:
    """Give the share of |a|² + |b|² that a square must reach to be within the error bound.

    In units of 2^-24 of those norms, the product is off by at most the length of a block, the norms by
    d / 32, and the move, the partial sums and the root by under 32 together.
    """
    tile = PRODUCTS.tile
    # As `sweep` in wgsl/lib/tile_loop.wgsl cuts them.
    block = round_up(ceil_div(PRODUCTS.depth_for(dim), PRODUCTS.blocks), tile.step * tile.unroll)
    allowed = relative_error(dim) * (1 if squared else 2)
    return (block + dim / 32 + 32) * 2.0**-24 / allowed


def _places(left: Chunk, right: Chunk) -> Params:
    return {
        "left_offset": left.offset,
        "left_stride": left.stride,
        "right_offset": right.offset,
        "right_stride": right.stride,
    }


class Expansion:
    """One call's origin, and its verdict on the data."""

    @staticmethod
    def suits(metric: Metric, left: Rows, right: Rows) -> bool:
        return (
            left.resident
            and right.resident
            and not right.columns
            and min(left.count, right.count) >= _FEWEST_ROWS
            and _SHORTEST_ROW <= left.dim <= _LONGEST_ROW
            and left.count * right.count * left.dim >= _FEWEST_TERMS
            and metric in (METRICS["euclidean"], METRICS["sqeuclidean"])
        )

    def __init__(self, batch: Batch, metric: Metric, left: Rows, right: Rows) -> None:
        self._batch = batch
        self._squared = metric == METRICS["sqeuclidean"]
        self._depth = PRODUCTS.depth_for(left.dim)
        self._least_share = _least_share(left.dim, squared=self._squared)
        self._survey = batch.scratch(1 + left.dim).buffer
        first, second = self._sample(left, 0), self._sample(right, 1)
        params = {**_places(first, second), "dim": left.dim, "least_share": self._least_share}
        for counting, groups in ((False, ceil_div(left.dim, _SURVEY_THREADS)), (True, _SAMPLED_ROWS)):
            batch.launch(
                kernel("survey", rows=_SAMPLED_ROWS, counting=counting),
                reads=[first.buffer, second.buffer],
                writes=[self._survey],
                groups=groups,
                params=params,
            )

    def _sample(self, rows: Rows, side: int) -> Chunk:
        """The sides interleave, so that an array is not sampled against the same rows of itself."""
        chunk = rows.stage(self._batch, max(rows.parts(self._batch.device.limits, rows.count), key=len))
        spread = chunk.sample(2 * _SAMPLED_ROWS)
        if spread.rows < 2 * _SAMPLED_ROWS:  # too few in one page: one row, which gives a poor verdict
            return spread._replace(stride=0)
        return spread.part(range(side, spread.rows))._replace(stride=2 * spread.stride)

    def move(self, chunk: Chunk) -> Moved:
        packed = pack_with(
            self._batch,
            kernel("pack", form="moved", half=False, from_bits=False, weighted=False),
            chunk._replace(columns=self._survey),
            panel=PRODUCTS.tile.width,
            depth=self._depth,
            params={"most_cancelled": _MOST_CANCELLED},
        )
        return Moved(chunk, packed)

    def launch(self, left: Moved, right: Moved, output: Buffer, groups: int, params: Params) -> Buffer:
        """Write the tiles that suit, and give a word for each tile that tells whether it was declined."""
        declined = self._batch.scratch(groups).buffer
        self._batch.launch(
            kernel(
                "expand",
                metric=PRODUCTS,
                tile=PRODUCTS.tile,
                blocks=PRODUCTS.blocks,
                squared=self._squared,
                team=_TEAM,
            ),
            reads=[
                left.packed.values,
                right.packed.values,
                left.packed.notes,
                right.packed.notes,
                left.chunk.buffer,
                right.chunk.buffer,
            ],
            writes=[declined, output],
            groups=groups,
            params={
                **params,
                **_places(left.chunk, right.chunk),
                "rows": left.chunk.rows,
                "steps": self._depth // PRODUCTS.tile.step,
                "least_share": self._least_share,
            },
        )
        return declined
