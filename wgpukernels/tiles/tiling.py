"""Cutting an all-pairs job into blocks that fit a binding, a transfer and a submission."""

from collections.abc import Iterator
from functools import cached_property, partial

from ..inputs.arguments import AnyArray
from ..inputs.rows import Chunk, Rows
from ..metrics.table import LIGHT_TILE, Metric
from ..runtime.buffers import Buffer
from ..runtime.launcher import Batch
from ..runtime.limits import Limits, ceil_div, round_up, split
from ..runtime.progress import progress_bar
from ..runtime.shaders import Kernel, kernel
from .destination import Destination, DeviceDestination
from .expansion import PRODUCTS, Expansion
from .layout import MAX_CONDENSED_BLOCK_ROWS, Block, Layout, Placement
from .packing import MAX_DIM, Packed, pack

# Storing a result costs about as much as this many terms.
TERMS_PER_RESULT = 32
# A chunk of columns leaves room for bands this tall, so that packing it is a small part of the work.
BAND_TILES = 4


def max_dim(limits: Limits) -> int:
    """Give the longest row: one panel must fit a binding."""
    tile, unit = LIGHT_TILE, 2 * LIGHT_TILE.step
    return min(MAX_DIM, limits.page_words // max(tile.height, tile.width) // unit * unit)


def submission_pairs(limits: Limits, metric: Metric, dim: int) -> int:
    """Give the most pairs that the tile loop may take in one submission."""
    return limits.submission_terms // (metric.depth_for(dim) * metric.cost + TERMS_PER_RESULT)


def check_width(limits: Limits, **arrays: AnyArray) -> None:
    for name, array in arrays.items():
        if array.shape[-1] > max_dim(limits):
            raise ValueError(f"{name} has {array.shape[-1]:,} columns, and the limit is {max_dim(limits):,}")


class _Operand:
    """A chunk of rows. It is packed on first use, so that an expansion can start before that."""

    def __init__(self, job: "AllPairs", chunk: Chunk, side: int, expansion: Expansion | None = None) -> None:
        self._job = job
        self._chunk = chunk
        self._side = side
        self.moved = expansion.move(chunk) if expansion else None

    @cached_property
    def packed(self) -> Packed:
        job, tile = self._job, self._job.metric.tile
        panel = tile.width if self._side else tile.height
        return pack(job.batch, self._chunk, job.metric.prepare, panel=panel, depth=job.depth, side=self._side)


class AllPairs:
    """`p` is Minkowski's exponent, or the score of a zero vector."""

    def __init__(
        self, batch: Batch, metric: Metric, p: float, left: Rows, right: Rows, layout: Layout
    ) -> None:
        self.batch = batch
        self.metric = metric.unrolled_for(left.dim)
        self.p = p
        self.left = left
        self.right = right
        self.layout = layout
        self.depth = self.metric.depth_for(left.dim)
        self.may_expand = Expansion.suits(metric, left, right)

    def run(self, destination: Destination, progress: bool | None) -> None:
        # A result that crosses the bus gains nothing by it, and keeps bits that depend on the pair alone.
        expands = self.may_expand and isinstance(destination, DeviceDestination)
        expansion = Expansion(self.batch, self.metric, self.left, self.right) if expands else None
        plan = list(self._plan(destination.block_items, PRODUCTS if expands else self.metric))
        sizes = [self._pairs(Block(rows, columns)) for columns, bands in plan for rows in bands]
        with progress_bar(progress, "pairs", sum(sizes), brief=len(sizes) == 1) as advance:
            for columns, bands in plan:
                right = _Operand(self, self.right.stage(self.batch, columns), 1, expansion)
                for rows, chunk in self._staged(bands):
                    left = _Operand(self, chunk, 0, expansion)
                    destination.write(Block(rows, columns), partial(self._launch, left, right, expansion))
                    advance(self._pairs(Block(rows, columns)))
            destination.finish()

    def _staged(self, bands: list[range]) -> Iterator[tuple[range, Chunk]]:
        """Upload several bands together, because an upload waits for the work before it."""
        most = self.batch.device.limits.staging_words // max(self.left.stride, 1)
        held, chunk = range(0), None
        for rows in bands:
            if chunk is None or rows.stop > held.stop:
                held = range(rows.start, max(rows.stop, min(rows.start + most, bands[-1].stop)))
                chunk = self.left.stage(self.batch, held)
            yield rows, chunk.part(range(rows.start - held.start, rows.stop - held.start))

    def _pairs(self, block: Block) -> int:
        rows, columns = block
        if self.layout.condensed and rows.start >= columns.start:
            return len(rows) * (2 * columns.stop - rows.start - rows.stop - 1) // 2
        return len(rows) * len(columns)

    def _plan(self, block_items: int, first: Metric) -> Iterator[tuple[range, list[range]]]:
        """Give each chunk of columns with its bands of rows, sized for the metric that is tried `first`."""
        limits, tile = self.batch.device.limits, self.metric.tile
        pairs = min(submission_pairs(limits, first, self.left.dim), block_items)
        depth = max(self.depth, first.depth_for(self.left.dim))
        chunk_rows = limits.chunk_words // max(depth, self.left.stride, self.right.stride)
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

    def _kernel(self, metric: Metric, *, rescuing: bool = False, gated: bool = False) -> Kernel:
        blocks = metric.blocks_for(self.left.dim)
        return kernel("pairs", metric=metric, tile=metric.tile, blocks=blocks, rescuing=rescuing, gated=gated)

    def _launch(
        self,
        left: _Operand,
        right: _Operand,
        expansion: Expansion | None,
        output: Buffer,
        placement: Placement,
    ) -> None:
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
        gate = []
        if expansion and left.moved and right.moved:
            gate = [expansion.launch(left.moved, right.moved, output, groups, params)]
            self.batch.submit()
        a, b, rescue = left.packed, right.packed, self.metric.rescue
        operands = [a.values, b.values, a.notes, b.notes, b.columns]
        marks = self.batch.scratch(groups if rescue else 1).buffer
        first = self._kernel(self.metric, gated=bool(gate))
        self.batch.launch(first, reads=operands + gate, writes=[marks, output], groups=groups, params=params)
        if rescue:
            second = self._kernel(rescue, rescuing=True)
            self.batch.launch(second, reads=[*operands, marks], writes=[output], groups=groups, params=params)
