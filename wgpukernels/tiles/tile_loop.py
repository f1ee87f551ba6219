"""Choosing the tile for a formula on a device: the host side of `wgsl/tiles/lib/tile_loop.wgsl`."""

import math
from typing import NamedTuple

from ..inputs.chunk import Chunk
from ..metrics.formula import Formula
from ..metrics.formulas import BYTE_PRODUCT
from ..metrics.halves import halves_error, in_halves
from ..runtime.limits import MAX_DIM, WORD, Limits, ceil_div, round_up
from ..runtime.shaders.templates import Params
from ..runtime.submit.launcher import Batch, Buffers
from ..runtime.tuning.table import TILE_STEP, Tuning
from .grouping import Grouping
from .matrix_units import MatrixUnits, units_for
from .packing import LEFT, Packed, pack

# Storing a result costs about as much as this many terms.
TERMS_PER_RESULT = 32
# A chunk of columns leaves room for bands of this many tiles, so that packing it is a small part of the work.
BAND_TILES = 4
# A row of up to this many features, divided by the formula's blocks, meets the 1e-5 bound as one sum.
_SHORT_SUM = 384
# A rolled step takes ten iterations, and two sweeps of this many words leave a third of `LOOP_BUDGET`.
_ROLLED_WORDS = 16_384
# The workgroup memory that an epilogue for products of floats may take, for each tile of a patch.
_EPILOGUE_BYTES = 1152


class Tile(NamedTuple):
    """The `height` x `width` pairs that one workgroup takes. A quad is a vec4.

    Its threads form a grid of `down` x `across`. That grid, and a thread's quads and cells, are only for the
    accumulator in `wgsl/tiles/lib/loop/registers.wgsl`. Other code reads `TileLoop.grouping`.
    """

    height: int
    width: int
    down: int
    across: int
    # Whether workgroup memory is nested arrays. They take the bounds checks, and Metal's offset for barriers,
    # out of the loop. A kernel with neither is faster with flat arrays.
    nests_stages: bool = False
    # Whether the right operand is plain float32 rows, which the loop reads where they lie, and not panels.
    reads_rows: bool = False

    @property
    def step(self) -> int:
        return TILE_STEP

    @property
    def threads(self) -> int:
        return self.down * self.across

    @property
    def row_quads(self) -> int:
        """The quads of rows that a thread takes."""
        return self.height // 4 // self.down

    @property
    def column_quads(self) -> int:
        return self.width // 4 // self.across

    @property
    def cells(self) -> int:
        """The quads of sums that a thread holds."""
        return 4 * self.row_quads * self.column_quads

    @property
    def left_quads(self) -> int:
        """The quads in one step of the left operand."""
        return self.step * self.height // 4

    @property
    def right_quads(self) -> int:
        return self.step * self.width // 4

    @property
    def stage_bytes(self) -> int:
        return 2 * self.step * (self.height + self.width) * WORD


class TileLoop(NamedTuple):
    """A formula, and the shape of the loop that computes it for all pairs of rows.

    All the loops of one tuning have tiles of one size, so they can share panels. Those that are not on matrix
    units can also share a grid.
    """

    formula: Formula
    tile: Tile
    # The steps that are written out in one turn of the loop. With 0 a step is itself a loop, and with more
    # than 1 the stages have fixed addresses.
    unrolled_steps: int
    unrolled: bool  # whether the code around the loop is unrolled, as `Tuning.unrolled` says
    blocks: int  # the parts that a row's first sum is added up in
    units: MatrixUnits | None = None  # if it runs on matrix units
    short_words: int = 0  # if it is compiled for rows of so few words that they fill only part of one step

    @classmethod
    def of(cls, tuning: Tuning, formula: Formula, dim: int, *, may_unroll: bool = False) -> "TileLoop":
        threads = tuning.heavy_threads if formula.cost >= tuning.heavy_cost else tuning.light_threads
        steps, words = int(tuning.unrolled), formula.form.words(dim)
        if may_unroll and formula.cost == 1 and dim >= tuning.unroll_dim:
            steps *= 2
        # These keep a long row inside the loop budget, in a tile that is quick to compile.
        if words > MAX_DIM:
            threads, steps = tuning.heavy_threads, formula.form.value_words
        elif words > _ROLLED_WORDS and not steps:
            threads, steps = tuning.heavy_threads, 1
        blocks = formula.blocks if dim * formula.blocks > _SHORT_SUM else 1
        nests_stages = tuning.nests_stages or bool(formula.user_code)
        tile = Tile(tuning.tile_height, tuning.tile_width, *threads, nests_stages)
        return cls(formula, tile, steps, tuning.unrolled, blocks)

    def on_matrix_units(self, limits: Limits, tuning: Tuning, dim: int) -> "TileLoop":
        """Give the same loop on the device's matrix units, or this one if they cannot give the same sums."""
        wanted = tuning.matrix_units and self.formula.accumulate == BYTE_PRODUCT
        return (wanted and self._with_units(limits, dim)) or self

    def on_float_units(self, limits: Limits, tuning: Tuning, dim: int) -> "TileLoop":
        """Give the same product of floats on matrix units, which changes its last bits, or else this loop."""
        if not tuning.float_units:
            return self
        found = self._with_units(limits, dim, _EPILOGUE_BYTES)
        if not found and self.formula.form.grid_step:
            split = self._replace(formula=in_halves(self.formula), blocks=1)
            found = split._with_units(limits, dim, _EPILOGUE_BYTES)
        return found if found and found.fits(limits, dim) else self

    def for_short_rows(self, dim: int) -> "TileLoop":
        """Give the same loop for rows that are shorter than a step, with no work on their padding.

        Such a loop mostly waits for loads, so each thread takes fewer rows, and more threads run at once.
        """
        tile = self.tile
        if tile.row_quads > 1 and tile.threads <= 64:
            tile = tile._replace(down=2 * tile.down)
        return self._replace(tile=tile, short_words=self.formula.form.words(dim))

    def for_few_rows(self, rows: int) -> "TileLoop":
        """Give the same loop for a left operand of so few `rows` that packing the right one would not pay.

        If they fill only half of a tile, it is made half as high and twice as wide.
        """
        tile = self.tile._replace(reads_rows=True)
        if 2 * rows <= tile.height == tile.width == 64 and tile.down >= 8 and tile.across <= 16:
            tile = tile._replace(height=32, width=128, down=tile.down // 2, across=tile.across * 2)
        return self._replace(tile=tile) if 2 * tile.threads >= tile.width else self

    def _with_units(self, limits: Limits, dim: int, epilogue_bytes: int = 0) -> "TileLoop | None":
        for units in units_for(limits, self.formula.accumulate, dim):
            loop = self._replace(units=units)
            room = limits.workgroup_bytes - math.prod(loop.patch) * epilogue_bytes
            if units.fits(room, self.tile.height, self.grouping, self.formula.form.stats_words):
                return loop
        return None

    def multiplies_bytes_fast(self, tuning: Tuning) -> bool:
        """Tell whether products of bytes would save time over float32, and not only memory."""
        return tuning.int8_prefilter or bool(self.units)

    @property
    def patch(self) -> tuple[int, int]:
        """The tiles that one workgroup takes, down and across."""
        size = self.units or self.tile
        return size.height // self.tile.height, size.width // self.tile.width

    def patches(self, tile_rows: int, tile_columns: int) -> tuple[int, int]:
        """Count the workgroups down and across so many tiles."""
        return ceil_div(tile_rows, self.patch[0]), ceil_div(tile_columns, self.patch[1])

    def workgroups(self, tile_rows: int, tile_columns: int) -> int:
        return math.prod(self.patches(tile_rows, tile_columns))

    @property
    def grouping(self) -> Grouping:
        """The groups of columns that an epilogue is given. They are the same on matrix units."""
        across = self.tile.across
        return Grouping(size=self.tile.width // across, spacing=across, per_tile=across)

    @property
    def turn_steps(self) -> int:
        return max(self.unrolled_steps, 1)

    def depth(self, dim: int) -> int:
        """Give the words of a packed row."""
        return round_up(self.formula.form.words(dim), TILE_STEP * self.turn_steps)

    def fits(self, limits: Limits, dim: int) -> bool:
        """Tell whether it suits the device. Only values of several words, or a small budget, can fail."""
        has_room = max(self.tile.height, self.tile.width) * self.depth(dim) <= limits.panel_words
        return has_room and (self.unrolled or self.unrolled_steps <= 1)

    def block_length(self, depth: int) -> int:
        """Give the most words that are summed in one block. Blocks end at the same features in any form."""
        turn = TILE_STEP * max(self.turn_steps, self.formula.form.value_words)
        return round_up(ceil_div(depth, self.blocks), max(turn, self.units.turn_words if self.units else 0))

    def product_error(self, dim: int) -> float:
        """Bound the error of a.b as a share of |a||b|, apart from adding the blocks."""
        if self.formula.form.in_halves:
            return halves_error(dim)
        return self.block_length(self.depth(dim)) * 2.0**-24

    def block_pairs(self, limits: Limits, dim: int) -> int:
        return limits.block_terms // self._pair_terms(self.depth(dim))

    def group_terms(self, depth: int) -> int:
        size = self.units or self.tile
        return size.height * size.width * self._pair_terms(depth)

    def _pair_terms(self, depth: int) -> int:
        return depth * self.formula.cost + TERMS_PER_RESULT

    def pack(
        self,
        batch: Batch,
        chunk: Chunk,
        side: int,
        buffers: Buffers | None = None,
        params: Params | None = None,
    ) -> Packed:
        form, panel = self.formula.form, self.tile.height if side == LEFT else self.tile.width
        depth = self.depth(chunk.dim)
        return pack(batch, chunk, form, panel=panel, depth=depth, side=side, buffers=buffers, params=params)

    def params(self, depth: int) -> Params:
        return {"steps": depth // TILE_STEP, "block_steps": self.block_length(depth) // TILE_STEP}


def panel_buffers(left: Packed, right: Packed) -> Buffers:
    """Give the bindings of `wgsl/tiles/lib/loop/panels.wgsl`, and a weighted formula's weights."""
    return {**left_buffers(left), **right_buffers(right)}


def left_buffers(left: Packed) -> Buffers:
    return {"left": left.values, "left_stats": left.stats}


def right_buffers(right: Packed) -> Buffers:
    buffers = {"right": right.values, "right_stats": right.stats}
    return {**buffers, "weights": right.weights} if right.weights else buffers
