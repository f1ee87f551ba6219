"""Cutting an all-pairs job into blocks that fit a binding, a transfer and a submission."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from ..arguments import AnyArray
from ..rows import Rows
from ..runtime.buffers import Buffer
from ..runtime.launcher import Batch
from ..runtime.limits import Limits, ceil_div, round_up, split
from ..runtime.progress import progress_bar
from ..runtime.shaders import Kernel, kernel
from .destination import Destination
from .layout import MAX_CONDENSED_BLOCK_ROWS, Block, Layout, Placement
from .metrics import LIGHT_TILE, Metric
from .packing import MAX_DIM, Packed, pack

# Storing a result costs about as much as this many terms.
TERMS_PER_RESULT = 32
# A chunk of columns leaves room for bands this tall, so that packing it is a small part of the work.
BAND_TILES = 4


def max_dim(limits: Limits) -> int:
    """Give the longest row: one panel must fit a binding."""
    tile = LIGHT_TILE
    return min(MAX_DIM, limits.page_words // max(tile.height, tile.width) // tile.step * tile.step)


def submission_pairs(limits: Limits, metric: Metric, dim: int) -> int:
    """Give the most pairs that the tile loop may take in one submission."""
    return limits.submission_terms // (metric.depth_for(dim) * metric.cost + TERMS_PER_RESULT)


def check_width(limits: Limits, **arrays: AnyArray) -> None:
    for name, array in arrays.items():
        if array.shape[-1] > max_dim(limits):
            raise ValueError(f"{name} has {array.shape[-1]:,} columns, and the limit is {max_dim(limits):,}")


@dataclass(frozen=True)
class AllPairs:
    batch: Batch
    metric: Metric
    p: float  # Minkowski's exponent, or the score of a zero vector
    left: Rows
    right: Rows
    layout: Layout

    @property
    def depth(self) -> int:
        return self.metric.depth_for(self.left.dim)

    def run(self, destination: Destination, progress: bool | None) -> None:
        tile = self.metric.tile
        plan = list(self._plan(destination.block_items))
        sizes = [self._pairs(Block(rows, columns)) for columns, bands in plan for rows in bands]
        with progress_bar(progress, "pairs", sum(sizes), brief=len(sizes) == 1) as advance:
            for columns, bands in plan:
                right = self._pack(self.right, columns, tile.width, side=1)
                for rows in bands:
                    left = self._pack(self.left, rows, tile.height, side=0)
                    destination.write(Block(rows, columns), partial(self._launch, left, right))
                    advance(self._pairs(Block(rows, columns)))
            destination.finish()

    def _pack(self, source: Rows, rows: range, panel: int, side: int) -> Packed:
        chunk = source.stage(self.batch, rows)
        return pack(self.batch, chunk, self.metric.prepare, panel=panel, depth=self.depth, side=side)

    def _pairs(self, block: Block) -> int:
        rows, columns = block
        if self.layout.condensed and rows.start >= columns.start:
            return len(rows) * (2 * columns.stop - rows.start - rows.stop - 1) // 2
        return len(rows) * len(columns)

    def _plan(self, block_items: int) -> Iterator[tuple[range, list[range]]]:
        """Give each chunk of columns with the bands of rows to run against it."""
        limits, tile = self.batch.device.limits, self.metric.tile
        pairs = min(submission_pairs(limits, self.metric, self.left.dim), block_items)
        chunk_rows = limits.chunk_words // max(self.depth, self.left.stride, self.right.stride)
        widest = min(chunk_rows, pairs // (BAND_TILES * tile.height))
        for columns in split(range(self.right.count), widest, tile.width):
            tallest = min(chunk_rows, pairs // round_up(len(columns), tile.width))
            if not self.layout.condensed:
                yield columns, split(range(self.left.count), tallest, tile.height)
                continue
            # A band lies wholly above the chunk's stretch of the diagonal, or starts on it.
            tallest = min(tallest, MAX_CONDENSED_BLOCK_ROWS)
            above = split(range(columns.start), tallest, tile.height)
            yield columns, above + split(columns[:-1], tallest, tile.height)

    def _kernel(self, metric: Metric, *, rescuing: bool) -> Kernel:
        blocks = metric.blocks_for(self.left.dim)
        return kernel("pairs", metric=metric, tile=metric.tile, blocks=blocks, rescuing=rescuing)

    def _launch(self, left: Packed, right: Packed, output: Buffer, placement: Placement) -> None:
        tile = self.metric.tile
        tile_rows = ceil_div(placement.end_row, tile.height) - placement.first_row // tile.height
        first_column = placement.condensed * max(placement.first_row + placement.diagonal, 0)
        tile_columns = ceil_div(placement.columns, tile.width) - first_column // tile.width
        groups = tile_rows * tile_columns
        params = {
            **placement.params,
            "tile_rows": tile_rows,
            "tile_columns": tile_columns,
            "first_tile_column": first_column // tile.width,
            "steps": self.depth // tile.step,
            "dim": self.left.dim,
            "p": self.p,
            "zero": 0,
        }
        operands = [left.values, right.values, left.notes, right.notes, right.columns]
        rescue = self.metric.rescue
        marks = self.batch.scratch(groups if rescue else 1).buffer
        first = self._kernel(self.metric, rescuing=False)
        self.batch.launch(first, reads=operands, writes=[marks, output], groups=groups, params=params)
        if rescue:
            second = self._kernel(rescue, rescuing=True)
            self.batch.launch(second, reads=[*operands, marks], writes=[output], groups=groups, params=params)
