"""Planning how a pass over dense rows narrows the centres down."""

from typing import NamedTuple

from ..metrics.formula import Form, Formula
from ..metrics.formulas import BYTE_PRODUCT
from ..runtime.limits import LOOP_BUDGET, Limits, ceil_div, split
from ..runtime.tuning.table import Tuning
from ..tiles.grouping import Grouping
from ..tiles.tile_loop import TileLoop

# The most centres in a group, since a shortlist's word has a bit for each. So few need no shortlist.
GROUP_CENTRES = 8
_MOST_LAUNCHED_CENTRES = 2048
_TURNS_PER_ROUND = 4  # beside those over the row
THREADS = 32

RESIDUAL = Form("residual.wgsl", stats_type="Sizes", stats_words=4)
_FLOAT32 = Formula(RESIDUAL, "fma(a, b, sum)", "fma(-2.0, sum, column_stats.square)", cost=1)
_INT8 = Formula(
    RESIDUAL._replace(part="residual_int8.wgsl", word_type="u32", per_word=4),
    BYTE_PRODUCT,
    "fma(f32(sum) * column_stats.step, -2.0 * row_stats.step, column_stats.square)",
    sum_type="i32",
)


def team_size(dim: int) -> int:
    """Give the threads that share a row. They set the order of summing, so their number is not tuned."""
    return 1 if dim <= 16 else 4 if dim <= 64 else 8 if dim <= 4096 else THREADS


class Shortlisting(NamedTuple):
    """How a pass narrows the centres down. With no `tiling` it scores them all."""

    tiling: TileLoop | None
    centres: list[range]  # of each launch

    @property
    def grouping(self) -> Grouping | None:
        return self.tiling.grouping if self.tiling else None

    @property
    def groups(self) -> int:
        """The most groups of centres that one launch takes."""
        return self.groups_in(self.centres[0])

    @property
    def scoring(self) -> tuple[int, int]:
        """The threads of a workgroup that scores centres, and the shortlist words that each loads at once.

        Matrix units write shortlists so fast that waiting for each word would be over a quarter of a step.
        """
        return (2 * THREADS, 8) if self.tiling and self.tiling.units else (THREADS, 1)

    def groups_in(self, centres: range) -> int:
        return self.grouping.groups_in(len(centres)) if self.grouping else 1

    def row_words(self, dim: int) -> int:
        """Give the most that a row of a portion takes in one buffer."""
        return max(self.groups, self.tiling.depth(dim) if self.tiling else 0)


def plan_shortlists(limits: Limits, tuning: Tuning, k: int, dim: int) -> list[Shortlisting]:
    """Give the ways to try, cheapest first. All give the same labels."""
    takes_int8 = dim >= tuning.int8_dim and k >= tuning.int8_centres
    plans = []
    for formula in (_INT8, _FLOAT32)[not takes_int8 :] if k > GROUP_CENTRES else ():
        tiling = TileLoop.of(tuning, formula, dim, may_unroll=True)
        if tiling.grouping.size > GROUP_CENTRES:
            tiling = TileLoop.of(Tuning(unrolled=tuning.unrolled), formula, dim, may_unroll=True)
        tiling = tiling.on_matrix_units(limits, tuning, dim)
        if formula is _INT8 and not tiling.multiplies_bytes_fast(tuning):
            continue
        tile, depth = tiling.tile, tiling.depth(dim)
        # At worst, a row scores every centre.
        by_turns = LOOP_BUDGET // (ceil_div(dim, 4 * team_size(dim)) + _TURNS_PER_ROUND)
        most = min(by_turns, limits.chunk_words // depth, _MOST_LAUNCHED_CENTRES)
        if most >= tile.width and 2 * tile.height * depth <= limits.chunk_words:
            plans.append(Shortlisting(tiling, split(range(k), most, tile.width)))
    return plans or [Shortlisting(None, split(range(k), GROUP_CENTRES))]
