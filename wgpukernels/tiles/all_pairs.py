"""Cutting an all-pairs job into blocks that fit a binding, a transfer and `block_terms`."""

from collections.abc import Iterator
from functools import partial

from ..inputs.chunk import Chunk
from ..inputs.rows import Rows
from ..metrics.formula import Form
from ..metrics.formulas import PRODUCT
from ..metrics.spec import MetricSpec
from ..metrics.wide import rounded_first
from ..runtime.limits import ceil_div, round_up, split
from ..runtime.memory.buffers import Buffer
from ..runtime.progress import progress_bar
from ..runtime.shaders.templates import kernel, trusted_kernel
from ..runtime.submit.launcher import Batch, Buffers
from .destination import Destination, DeviceDestination
from .expansion import Expansion
from .layout import MAX_CONDENSED_BLOCK_ROWS, Block, Layout, Placement, stored_pairs, stored_rows
from .packing import LEFT, RIGHT, Packed
from .streaming import Stream
from .tile_loop import BAND_TILES, TileLoop, panel_buffers


class _Operand:
    """A chunk of rows. It is packed in each form on first use, so that an expansion can start before that."""

    def __init__(self, job: "AllPairs", chunk: Chunk, side: int, expansion: Expansion | None = None) -> None:
        self._job = job
        self._chunk = chunk
        self._side = side
        self.shifted = expansion.shift(chunk, side) if expansion else None
        self._packed: dict[Form, Packed] = {}

    def packed(self, form: Form) -> Packed:
        if form not in self._packed:
            job = self._job
            self._packed[form] = job.packing[form].pack(
                job.batch, self._chunk, self._side, params=job.metric.params
            )
        return self._packed[form]


class AllPairs:
    """The host side of `wgsl/tiles/pairs.wgsl`."""

    def __init__(self, batch: Batch, metric: MetricSpec, left: Rows, right: Rows, layout: Layout) -> None:
        self.batch = batch
        self.metric = metric
        self.left = left
        self.right = right
        self.layout = layout
        formula, tuning = metric.formula, batch.tuning
        if metric.is_wide and metric.norm and left.count * right.count * left.dim >= tuning.rounding_terms:
            formula = rounded_first(metric)
        self._attempts = [
            TileLoop.of(tuning, each, left.dim, may_unroll=each is formula) for each in formula.attempts
        ]
        # The first attempt in each form sets the depth of its panels.
        self.packing = {each.formula.form: each for each in reversed(self._attempts)}
        # Wide rows can need their exact differences for every pair, so blocks are sized for those.
        self.tiling = self.packing[metric.formula.form]

    def run(self, destination: Destination, progress: bool | None, *, keeps_bits: bool = False) -> None:
        """Write every distance. `keeps_bits` rules out the faster loops that change their last bits."""
        limits, dim = self.batch.device.limits, self.left.dim
        if not self.tiling.fits(limits, dim):
            stream = Stream(limits, self.batch.tuning, self.metric.formula, self.metric.params, dim)
            stream.score(self.batch, self.left, self.right, self.layout, destination, progress)
            return
        expansion, first = None, self.tiling
        if not keeps_bits and self._gains_by_other_bits(destination):
            if Expansion.suits(self.batch.tuning, self.metric, dim):
                expansion = Expansion(self.batch, self.metric, self.left, self.right)
                first = expansion.tiling
            elif self.metric.formula.terms == PRODUCT.terms:
                first = self._attempts[0].on_float_units(limits, self.batch.tuning, dim)
                self._attempts[0] = self.packing[first.formula.form] = first
        plan = list(self._plan(destination.block_items, first))
        sizes = [stored_pairs(self.layout, Block(rows, columns)) for columns, bands in plan for rows in bands]
        with progress_bar(progress, "pairs", sum(sizes), brief=len(sizes) == 1) as advance:
            for columns, bands in plan:
                right = _Operand(self, self.right.stage(self.batch, columns), RIGHT, expansion)
                for rows, chunk in self._staged(bands):
                    left = _Operand(self, chunk, LEFT, expansion)
                    destination.write(Block(rows, columns), partial(self._launch, left, right, expansion))
                    advance(stored_pairs(self.layout, Block(rows, columns)))
            destination.finish()

    def _gains_by_other_bits(self, destination: Destination) -> bool:
        """Tell whether the call would gain from a loop that gives other last bits than a small call does.

        A result for the host would not, since it is bound by its download.
        """
        left, right, tuning = self.left, self.right, self.batch.tuning
        return (
            isinstance(destination, DeviceDestination)
            and left.resident
            and right.resident
            and min(left.count, right.count) >= tuning.expansion_rows
            and left.count * right.count * left.dim >= tuning.expansion_terms
        )

    def _staged(self, bands: list[range]) -> Iterator[tuple[range, Chunk]]:
        """Upload several bands together, because an upload waits for the work before it."""
        most = self.batch.device.limits.staging_words // max(self.left.stride, 1)
        held, chunk = range(0), None
        for rows in bands:
            if chunk is None or rows.stop > held.stop:
                held = range(rows.start, max(rows.stop, min(rows.start + most, bands[-1].stop)))
                chunk = self.left.stage(self.batch, held)
            yield rows, chunk.part(range(rows.start - held.start, rows.stop - held.start))

    def _plan(self, block_items: int, first: TileLoop) -> Iterator[tuple[range, list[range]]]:
        """Give each chunk of columns with its bands of rows, sized for the loop that is tried `first`."""
        limits, tile, dim = self.batch.device.limits, self.tiling.tile, self.left.dim
        pairs = min(first.block_pairs(limits, dim), block_items)
        depth = max(self.tiling.depth(dim), first.depth(dim))
        chunk_rows = limits.chunk_words // max(depth, self.left.stride, self.right.stride)
        widest = min(chunk_rows, pairs // (BAND_TILES * tile.height))
        for columns in split(range(self.right.count), widest, tile.width):
            tallest = min(chunk_rows, pairs // round_up(len(columns), tile.width))
            if self.layout.condensed:
                tallest = min(tallest, MAX_CONDENSED_BLOCK_ROWS)
            runs = stored_rows(self.layout, range(self.left.count), columns)
            yield columns, [band for run in runs for band in split(run, tallest, tile.height)]

    def _launch(
        self,
        left: _Operand,
        right: _Operand,
        expansion: Expansion | None,
        output: Buffer,
        placement: Placement,
    ) -> None:
        batch, tile, dim = self.batch, self.tiling.tile, self.left.dim
        tile_rows = ceil_div(placement.end_row, tile.height) - placement.first_row // tile.height
        first_column = placement.condensed * max(placement.first_row + placement.diagonal, 0)
        tile_columns = ceil_div(placement.columns, tile.width) - first_column // tile.width
        tiles = tile_rows, tile_columns
        params = {
            **placement.params,
            **self.metric.params,
            "tile_rows": tile_rows,
            "tile_columns": tile_columns,
            "first_tile_column": first_column // tile.width,
            "dim": dim,
        }
        pending: Buffers = {}
        pace = None  # of the first attempt; the others mostly skip their tiles
        if expansion and left.shifted and right.shifted:
            declined, pace = expansion.launch(left.shifted, right.shifted, output, tiles, params)
            pending = {"pending": declined}
            batch.submit()
        for tiling in self._attempts:
            form = tiling.formula.form
            marks = {"marks": batch.scratch(tile_rows * tile_columns).buffer} if tiling.formula.rescue else {}
            depth = self.packing[form].depth(dim)
            pace = batch.launch(
                (kernel if tiling.formula.user_code else trusted_kernel)(
                    "tiles/pairs", tiling=tiling, follows=bool(pending)
                ),
                {
                    **panel_buffers(left.packed(form), right.packed(form)),
                    "output": output,
                    **pending,
                    **marks,
                },
                groups=tiling.workgroups(*tiles),
                params={**params, **tiling.params(depth)},
                group_terms=tiling.group_terms(depth),
                may_skip=bool(pending),
                pace=pace,
            )
            pending = {"pending": marks["marks"]} if marks else {}
