"""Reducing distances as they are computed: the host side of `wgsl/distance/reducing/reduce_tiles.wgsl`."""

from collections.abc import Hashable, Iterator

from ...inputs.chunk import FLOAT32, Chunk
from ...inputs.rows import Rows
from ...metrics.spec import Family
from ...runtime.limits import ceil_div, split
from ...runtime.memory.transfer import download
from ...runtime.shaders.templates import kernel
from ...runtime.tuning.table import TILE_STEP
from ...tiles.packing import LEFT, RIGHT
from ...tiles.tile_loop import BAND_TILES, TileLoop, left_buffers, right_buffers
from .groups import Runs
from .job import Job
from .tracks import MOST_TRACK_CELLS, Totals

# A track takes at most this many words of each row in all, or else one cell, to stay within `LOOP_BUDGET`.
_TRACK_WORDS = 2048
# Tracks are shortened until a launch has this many times the workgroups that keep the cores busy.
_WAVES = 8


def _tiling_for(job: Job, left: Rows, right: Rows) -> TileLoop:
    tuning = job.batch.tuning
    tiling = TileLoop.of(tuning, job.metric.formula, left.dim, may_unroll=True)
    if tiling.formula.form.words(left.dim) < TILE_STEP:
        return tiling.for_short_rows(left.dim)
    # Packing changes no value for an inner product, so its loop can read the rows as they are.
    is_plain = job.metric.family is Family.INNER_PRODUCT and right.encoding == FLOAT32
    return tiling.for_few_rows(left.count) if is_plain and left.count <= tuning.unpacked_rows else tiling


class ReducedTiles:
    """Fills the totals of `left`, which is the job's left operand from `first_row` on."""

    def __init__(self, job: Job, left: Rows, right: Rows, totals: Totals, first_row: int) -> None:
        self._job, self._left, self._right = job, left, right
        self._totals, self._first_row = totals, first_row
        self._tiling = tiling = _tiling_for(job, left, right)
        self._limits = limits = job.batch.device.limits
        self.fits = tiling.fits(limits, left.dim)
        self._depth, self._block_pairs = tiling.depth(left.dim), tiling.block_pairs(limits, left.dim)
        # A slot takes up to three words in the table of tracks, and so does a group in the table of runs.
        slots = min(
            limits.chunk_words // (4 if tiling.tile.reads_rows else self._depth),
            self._block_pairs // min(left.count, BAND_TILES * tiling.tile.height),
        )
        tiles = max(slots // tiling.tile.width, 1)
        self._most_cells = max(min(MOST_TRACK_CELLS, _TRACK_WORDS // self._depth, tiles // 8), 1)
        # Leave room for the empty cells that fill up the last tracks.
        self._most_slots = (tiles - (self._most_cells - 1)) * tiling.tile.width
        self._redo = job.batch.scratch(1)

    def run(self) -> None:
        batch = self._job.batch
        batch.clear(self._redo)
        rows = self._left.stage(batch, range(self._left.count))
        for columns, runs in self._with_runs(self._right.partition(self._limits).parts(self._most_slots)):
            self._reduce(rows, columns, runs)

    def needs_rescue(self) -> bool:
        """Tell whether some distance left float32's range, which spoils the totals."""
        return bool(self._tiling.formula.rescue and download(self._job.batch, self._redo)[0])

    def _with_runs(self, parts: list[range]) -> Iterator[tuple[range, Runs]]:
        """Give each part's runs. A part is cut further if its groups' padding could leave too few slots."""
        grouping = self._tiling.grouping
        for columns in parts:
            runs = self._job.groups.runs_in(columns)
            slots = len(columns) + (grouping.size - 1) * len(runs.labels)
            if slots <= self._most_slots or len(columns) <= grouping.per_tile:
                yield columns, runs
            else:
                yield from self._with_runs(split(columns, len(columns) * self._most_slots // slots))

    def _reduce(self, rows: Chunk, columns: range, runs: Runs) -> None:
        job, batch, tiling = self._job, self._job.batch, self._tiling
        limits, depth = self._limits, self._depth
        tile, constants = tiling.tile, job.metric.params
        tiles = ceil_div(rows.rows, tile.height) * ceil_div(len(columns), tile.width)
        most_cells = min(self._most_cells, tiles // (_WAVES * limits.least_groups))
        chunk = self._right.stage(batch, columns)
        tracks = job.tracks(columns, runs, tiling.grouping, max(most_cells, 1))
        inputs: dict[str, Hashable] = {"tiling": tiling, "reduction": job.reduction, "term": job.term.code}
        if tile.reads_rows:
            inputs |= {"format": chunk.format, "aligned": chunk.is_aligned}
            right = chunk.buffers
        else:
            right = right_buffers(tiling.pack(batch, tracks.in_slots(chunk), RIGHT, params=constants))
        row_words = tracks.segments * job.reduction.words
        tallest = min(limits.chunk_words // max(depth, row_words), self._block_pairs // tracks.slots)
        for band in split(range(rows.rows), tallest, tile.height if tallest >= tile.height else 1):
            left = tiling.pack(batch, rows.part(band), LEFT, params=constants)
            partials = batch.scratch(len(band) * row_words).buffer
            tile_rows = ceil_div(len(band), tile.height)
            batch.launch(
                kernel("distance/reducing/reduce_tiles", **inputs),
                {
                    **left_buffers(left),
                    **right,
                    "table": tracks.table,
                    "partials": partials,
                    "redo": self._redo.buffer,
                },
                groups=tile_rows * tracks.sweeps,
                group_terms=tracks.cells
                * (tiling.group_terms(depth) + tile.height * tile.width * job.term.cost),
                params={
                    **chunk.params,
                    **constants,
                    **job.term.params,
                    **tracks.params,
                    **tiling.params(depth),
                    "tile_rows": tile_rows,
                    "tile_columns": tracks.sweeps,
                    "end_row": len(band),
                    "diagonal": self._first_row + band.start - columns.start,
                },
            )
            tracks.fold(partials, self._totals, band)
            batch.submit()
            job.advance(len(band) * len(columns))
